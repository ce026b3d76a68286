package dev.corten.spring;

/** Corten among Spring AI's providers of models. */
final class Provider {

    static final String NAME = "corten";

    private Provider() {}

    /** A request cannot switch models, as it can with a server. */
    static void checkName(String asked, String loaded) {
        if (asked != null && !asked.equals(loaded)) {
            throw new IllegalArgumentException(
                    "the options ask for the model " + asked + ", but this is " + loaded);
        }
    }
}
