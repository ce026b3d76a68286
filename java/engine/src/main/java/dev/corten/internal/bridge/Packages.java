package dev.corten.internal.bridge;

/** The names of Corten's packages at run time, since a shaded jar renames them. */
final class Packages {

    static final String INTERNAL = parent(Packages.class.getPackageName());
    static final String PUBLIC = parent(INTERNAL);

    private Packages() {}

    private static String parent(String name) {
        return name.substring(0, Math.max(0, name.lastIndexOf('.')));
    }
}
