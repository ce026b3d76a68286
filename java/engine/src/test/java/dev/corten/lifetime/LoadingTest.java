package dev.corten.lifetime;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.corten.Corten;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.UnaryOperator;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.stream.Stream;

import javax.management.ObjectName;

/** Where the native library comes from, and what is refused. */
@EnabledOnOs({OS.LINUX, OS.MAC})
@Tag("native")
class LoadingTest {

    private static final String WORKS = "slope 42.0";

    @TempDir Path folder;

    private Path ownFolder(Path parent) throws IOException {
        return parent.resolve("corten-" + Files.getOwner(folder).getName().replaceAll("\\W", "_"));
    }

    private static List<Path> filesIn(Path folder) throws IOException {
        try (Stream<Path> files = Files.walk(folder)) {
            return files.filter(Files::isRegularFile).toList();
        }
    }

    @Test
    void processesThatStartTogetherShareOnePrivateCopy() throws Exception {
        List<Jvm> processes = new ArrayList<>();
        for (int i = 0; i < 3; i++) {
            processes.add(new Jvm(Probe.class, "java.io.tmpdir=" + folder));
        }
        for (Jvm process : processes) {
            process.expect(0, WORKS);
        }
        List<Path> files = filesIn(folder);
        assertEquals(1, files.size(), files::toString);
        Path library = files.get(0);
        byte[] digest = MessageDigest.getInstance("SHA-256").digest(Files.readAllBytes(library));
        assertTrue(library.toString().contains(HexFormat.of().formatHex(digest)));
        assertEquals(ownFolder(folder), library.getParent());
        assertEquals(
                "rwx------",
                PosixFilePermissions.toString(Files.getPosixFilePermissions(library.getParent())));

        Path named = Files.copy(library, folder.resolve("a library.so"));
        new Jvm(
                        Probe.class,
                        "java.io.tmpdir=" + named,
                        "user.home=" + named,
                        "CORTEN_LIBRARY=" + named)
                .expect(0, WORKS);
        new Jvm(TwoLoaders.class, "java.io.tmpdir=" + folder, "CORTEN_LIBRARY=" + named)
                .expect(0, WORKS + WORKS);

        Files.write(library, new byte[100]);
        new Jvm(Probe.class, "java.io.tmpdir=" + folder).expect(0, WORKS);
    }

    @Test
    void anotherFolderServesWhenTheTemporaryOneCannot() throws Exception {
        Path blocked = Files.createFile(folder.resolve("blocked"));
        new Jvm(Probe.class, "java.io.tmpdir=" + blocked, "user.home=" + folder).expect(0, WORKS);
        assertEquals(1, filesIn(folder.resolve(".cache")).size());
        Path named = folder.resolve("new/named folder");
        new Jvm(Probe.class, "java.io.tmpdir=" + blocked, "CORTEN_LIBRARY_DIR=" + named)
                .expect(0, WORKS);
        assertEquals(1, filesIn(named).size());
    }

    @Test
    void foldersThatOthersCouldWriteAreRefusedAndListed() throws Exception {
        Files.setPosixFilePermissions(
                Files.createDirectory(ownFolder(folder)),
                PosixFilePermissions.fromString("rwxrwxrwx"));
        Files.createSymbolicLink(
                ownFolder(Files.createDirectory(folder.resolve(".cache"))), folder);
        new Jvm(Probe.class, "java.io.tmpdir=" + folder, "user.home=" + folder)
                .expect(
                        1,
                        "(java.io.tmpdir)",
                        "other users can write",
                        "(user.home)",
                        "is a link",
                        "Set CORTEN_LIBRARY_DIR");
        assertEquals(List.of(), filesIn(folder));
    }

    @Test
    void aNamedLibraryIsNeverReplacedByAnother() throws Exception {
        new Jvm(Probe.class, "CORTEN_LIBRARY=" + folder.resolve("absent.so"))
                .expect(1, "absent.so (CORTEN_LIBRARY)");
    }

    @Test
    void twoClassLoadersBothWork() throws Exception {
        new Jvm(TwoLoaders.class, "java.io.tmpdir=" + folder).expect(0, WORKS + WORKS, "2 beans");
        assertEquals(2, filesIn(folder).size());
    }

    @Test
    void aJarWithRelocatedPackagesWorks() throws Exception {
        UnaryOperator<String> relocate =
                text ->
                        text.replace("dev/corten", "org/shaded")
                                .replace("dev.corten", "org.shaded")
                                .replace("ai/djl", "my/djl")
                                .replace("ai.djl", "my.djl");
        assertEquals(WORKS, probe(rewritten(relocate), relocate.apply(Probe.class.getName())));
    }

    @Test
    void aLibraryOfAnotherVersionIsRefused() throws Exception {
        String other = Corten.version().replaceAll("\\d", "9");
        List<Path> classPath =
                rewritten(
                        text ->
                                text.contains("corten.binding")
                                        ? text.replace(Corten.version(), other)
                                        : text);
        for (int attempt = 0; attempt < 2; attempt++) {
            assertRefused(
                    RuntimeException.class,
                    () -> probe(classPath, Probe.class.getName()),
                    "the library is from Corten "
                            + Corten.version()
                            + ", but the jar is from "
                            + other);
        }
    }

    @Test
    void aLibraryWithOtherCodesIsRefused() throws Exception {
        List<Path> classPath = rewritten(text -> text.replace("Sum,Prod", "Prod,Sum"));
        assertRefused(
                RuntimeException.class,
                () -> probe(classPath, Probe.class.getName()),
                "their codes differ");
    }

    /**
     * The class path with Corten and DJL edited as a shading tool does. Edits must keep lengths.
     */
    private List<Path> rewritten(UnaryOperator<String> edit) throws IOException {
        List<Path> classPath = new ArrayList<>(List.of(folder));
        for (Path entry : classPath()) {
            if (Files.isDirectory(entry)) {
                for (Path file : filesIn(entry)) {
                    write(entry.relativize(file).toString(), Files.readAllBytes(file), edit);
                }
            } else if (entry.getFileName().toString().matches("(api-|corten-).*")) {
                try (JarFile jar = new JarFile(entry.toFile())) {
                    for (JarEntry file :
                            jar.stream().filter(each -> !each.isDirectory()).toList()) {
                        write(file.getName(), jar.getInputStream(file).readAllBytes(), edit);
                    }
                }
            } else {
                classPath.add(entry);
            }
        }
        return classPath;
    }

    private void write(String name, byte[] bytes, UnaryOperator<String> edit) throws IOException {
        Path file = folder.resolve(edit.apply(name));
        boolean isService = name.startsWith("META-INF/services");
        Files.createDirectories(file.getParent());
        Files.write(
                file,
                name.endsWith(".class") || isService
                        ? edit.apply(new String(bytes, StandardCharsets.ISO_8859_1))
                                .getBytes(StandardCharsets.ISO_8859_1)
                        : bytes,
                StandardOpenOption.CREATE,
                isService ? StandardOpenOption.APPEND : StandardOpenOption.TRUNCATE_EXISTING);
    }

    private static List<Path> classPath() {
        return Arrays.stream(Jvm.CLASS_PATH.split(File.pathSeparator))
                .map(Path::of)
                .filter(Files::exists)
                .toList();
    }

    /**
     * Runs the probe in a class loader of its own, which stays open as a deployed application's
     * does.
     */
    private static String probe(List<Path> classPath, String className) throws Exception {
        URL[] urls = new URL[classPath.size()];
        for (int i = 0; i < urls.length; i++) {
            urls[i] = classPath.get(i).toUri().toURL();
        }
        ClassLoader loader = new URLClassLoader(urls, ClassLoader.getPlatformClassLoader());
        ClassLoader before = Thread.currentThread().getContextClassLoader();
        Thread.currentThread().setContextClassLoader(loader);
        try {
            return (String)
                    ((Callable<?>) loader.loadClass(className).getConstructor().newInstance())
                            .call();
        } finally {
            Thread.currentThread().setContextClassLoader(before);
        }
    }

    static final class TwoLoaders {

        private TwoLoaders() {}

        public static void main(String[] arguments) throws Exception {
            new Probe().call();
            System.out.println(probe(classPath(), Probe.class.getName()) + new Probe().call());
            ObjectName beans = new ObjectName("dev.corten:*");
            while (ManagementFactory.getPlatformMBeanServer().queryNames(beans, null).size() < 2) {
                Thread.sleep(10);
            }
            System.out.println("2 beans");
        }
    }

    @Test
    void aDamagedCopyIsReplaced() throws Exception {
        new Jvm(Probe.class, "CORTEN_LIBRARY_DIR=" + folder).expect(0, WORKS);
        Files.write(filesIn(folder).get(0), new byte[4096], StandardOpenOption.WRITE);
        new Jvm(Probe.class, "CORTEN_LIBRARY_DIR=" + folder).expect(0, WORKS);
    }
}
