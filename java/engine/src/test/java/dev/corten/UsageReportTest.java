package dev.corten;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.engine.Engine;
import ai.djl.util.Ec2Utils;
import ai.djl.util.Utils;

import dev.corten.internal.CortenEngineProvider;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Proxy;
import java.net.ServerSocket;
import java.net.SocketTimeoutException;
import java.net.URL;
import java.net.URLConnection;
import java.net.URLStreamHandler;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Each case runs in a JVM of its own, in which no URL can open a socket. */
class UsageReportTest {

    private static final String SETTING = "OPT_OUT_TRACKING";

    @ParameterizedTest
    @CsvSource({",", "'',", "1,", ",yes"})
    void nothingIsSentUnasked(String variable, String property) throws Exception {
        assertPrints("requests: []", variable, property, "start");
    }

    /** DJL is not started here, since it would then try to report. */
    @ParameterizedTest
    @CsvSource({"false,", ",FALSE"})
    void theUsersWishIsLeftAlone(String variable, String property) throws Exception {
        assertPrints("opted out: false", variable, property, "ask");
    }

    private static void assertPrints(String line, String variable, String property, String task)
            throws Exception {
        ProcessBuilder builder =
                new ProcessBuilder(
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "-XX:TieredStopAtLevel=1",
                        property == null ? "-Dunset" : "-D" + SETTING + '=' + property,
                        "-cp",
                        System.getProperty("java.class.path"),
                        Child.class.getName(),
                        task);
        builder.environment().remove("DJL_OFFLINE");
        builder.environment().compute(SETTING, (name, inherited) -> variable);
        Process child = builder.redirectErrorStream(true).start();
        String output = new String(child.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
        assertEquals(0, child.waitFor(), output);
        assertTrue(output.contains(line), output);
    }

    /** Records and refuses every request. */
    static final class Child extends URLStreamHandler {

        private static final List<String> REQUESTS = new ArrayList<>();

        public static void main(String[] task) throws IOException {
            URL.setURLStreamHandlerFactory(
                    scheme -> scheme.startsWith("http") ? new Child() : null);
            proveTheGuard();
            if (task[0].equals("start")) {
                assertTrue(Engine.hasEngine(Corten.ENGINE_NAME));
                // As DJL's tokenizers, SentencePiece and fastText do.
                Ec2Utils.callHome("Huggingface");
                System.out.println("requests: " + REQUESTS);
            } else {
                new CortenEngineProvider();
                System.out.println(
                        "opted out: "
                                + Boolean.parseBoolean(Utils.getEnvOrSystemProperty(SETTING)));
            }
        }

        /** A server of its own must hear nothing of requests made as DJL makes them. */
        private static void proveTheGuard() throws IOException {
            try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
                for (String scheme : List.of("http", "https")) {
                    URL url = new URL(scheme + "://127.0.0.1:" + server.getLocalPort());
                    assertThrows(
                            IOException.class, () -> url.openConnection(Proxy.NO_PROXY).connect());
                }
                server.setSoTimeout(1);
                assertThrows(SocketTimeoutException.class, server::accept);
            }
            assertEquals(2, REQUESTS.size());
            REQUESTS.clear();
        }

        @Override
        protected URLConnection openConnection(URL url) throws IOException {
            REQUESTS.add(url.toString());
            throw new IOException("refused");
        }

        @Override
        protected URLConnection openConnection(URL url, Proxy proxy) throws IOException {
            return openConnection(url);
        }
    }
}
