package dev.corten.models.internal.hub;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.corten.models.Hub;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/** Fetches through a proxy on the loopback interface, which leads only to the local Hub. */
class ProxiesTest extends WithHub {

    private static final String USER = "Aladdin:open%20sesame@";
    private static final String CREDENTIALS =
            "Proxy-Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==";

    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final List<String> heads = new CopyOnWriteArrayList<>();
    private ServerSocket proxy;
    private volatile boolean wantsPassword;
    private volatile boolean isSocks;

    @BeforeEach
    void startProxy() throws IOException {
        proxy = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
        threads.submit(
                () -> {
                    while (true) {
                        Socket client = proxy.accept();
                        threads.submit(() -> relay(client));
                    }
                });
    }

    @AfterEach
    void stopProxy() throws IOException {
        proxy.close();
        threads.shutdownNow();
    }

    /** Serves one request or one tunnel. */
    private long relay(Socket client) throws IOException {
        try (client) {
            if (isSocks) {
                greetAsSocks(client);
            }
            StringBuilder read = new StringBuilder();
            while (read.indexOf("\r\n\r\n") < 0) {
                read.append((char) client.getInputStream().readNBytes(1)[0]);
            }
            String head = read.toString();
            heads.add(head);
            int port = Integer.parseInt(head.replaceFirst("(?s).*?127.0.0.1:(\\d+).*", "$1"));
            if (wantsPassword && !head.contains(CREDENTIALS) || !hub.ports().contains(port)) {
                client.getOutputStream()
                        .write(bytes("HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n"));
                return 0;
            }
            try (Socket server = new Socket("127.0.0.1", port)) {
                if (head.startsWith("CONNECT")) {
                    client.getOutputStream().write(bytes("HTTP/1.1 200 OK\r\n\r\n"));
                    threads.submit(
                            () -> client.getInputStream().transferTo(server.getOutputStream()));
                } else {
                    server.getOutputStream()
                            .write(bytes(head.replaceFirst("\r\n", "\r\nConnection: close\r\n")));
                }
                return server.getInputStream().transferTo(client.getOutputStream());
            }
        }
    }

    /** Grants a connection to an IPv4 address. The request that follows names it again. */
    private static void greetAsSocks(Socket client) throws IOException {
        client.getInputStream().readNBytes(client.getInputStream().readNBytes(2)[1]);
        client.getOutputStream().write(new byte[] {5, 0});
        client.getInputStream().readNBytes(10);
        client.getOutputStream().write(new byte[] {5, 0, 0, 1, 0, 0, 0, 0, 0, 0});
    }

    private String address(String user) {
        return "http://" + user + "127.0.0.1:" + proxy.getLocalPort();
    }

    private boolean usesProxy(String name) throws IOException {
        heads.clear();
        Hub.pin(name);
        return !heads.isEmpty();
    }

    @ParameterizedTest
    @CsvSource({
        "http_proxy, true",
        "HTTP_PROXY, true",
        "all_proxy, true",
        "ALL_PROXY, true",
        "HTTPS_PROXY, false"
    })
    void aProxyServesItsScheme(String setting, boolean isUsed) throws IOException {
        System.setProperty(setting, address("").substring("http://".length()));
        assertEquals(isUsed, usesProxy(NAME));
    }

    @Test
    void aProxyMaySpeakSocks() throws IOException {
        isSocks = true;
        System.setProperty("ALL_PROXY", address("").replace("http", "socks5"));
        assertTrue(usesProxy(NAME));
        System.setProperty("ALL_PROXY", address(USER).replace("http", "socks5"));
        assertHidden("sesame", "Authenticator");
    }

    @Test
    void exemptHostsAreAskedDirectly() throws IOException {
        System.setProperty("HTTP_PROXY", address(""));
        for (String exempt : List.of("*", "a.example, 127.0.0.1", hub.address(), ".0.0.1")) {
            System.setProperty("NO_PROXY", exempt);
            assertFalse(usesProxy(NAME), exempt);
        }
        for (String other : List.of("27.0.0.1", "127.0.0.1:1", ",")) {
            System.setProperty("no_proxy", other);
            assertTrue(usesProxy(NAME), other);
        }
    }

    @Test
    void theJvmsOwnProxyComesFirst() throws IOException {
        System.setProperty("HTTP_PROXY", "unknown://127.0.0.1");
        assertRefused(IOException.class, () -> usesProxy(NAME), "HTTP_PROXY must");
        System.setProperty("http.proxyHost", "127.0.0.1");
        System.setProperty("http.proxyPort", Integer.toString(proxy.getLocalPort()));
        System.setProperty("http.nonProxyHosts", "");
        assertTrue(usesProxy(NAME));
    }

    @Test
    void aPasswordIsSentAndNeverShown() throws IOException {
        wantsPassword = true;
        System.setProperty("HTTP_PROXY", address("me:hunter2@"));
        assertHidden("hunter2", "407");
        System.setProperty("HTTP_PROXY", address("me:hunter2@").replace("http", "https"));
        assertHidden("hunter2", "HTTP_PROXY must");
        System.setProperty("HTTP_PROXY", address(USER));
        assertHolds(files, fetch(NAME));
    }

    @Test
    void tlsIsTunnelledWithOrWithoutAPassword() throws Exception {
        SSLContext tls = selfSigned();
        serve(tls);
        System.setProperty("HTTPS_PROXY", address(USER));
        assertRefused(IOException.class, () -> fetch(NAME), "certif");
        SSLSocketFactory usual = HttpsURLConnection.getDefaultSSLSocketFactory();
        HttpsURLConnection.setDefaultSSLSocketFactory(tls.getSocketFactory());
        try {
            wantsPassword = true;
            System.setProperty("HTTPS_PROXY", address("me:hunter2@"));
            assertHidden("hunter2", "407");
            System.setProperty("HTTPS_PROXY", address(""));
            assertRefused(IOException.class, () -> fetch(NAME), "407");
            assertEquals(List.of(), hub.requests);
            assertEquals(List.of(), pauses);
            System.setProperty("HTTPS_PROXY", address(USER));
            assertHolds(files, fetch(NAME));
            assertTrue(
                    hub.requests.stream()
                            .noneMatch(
                                    request ->
                                            request.headers().containsKey("Proxy-Authorization")));
            wantsPassword = false;
            System.setProperty("HTTPS_PROXY", address(""));
            assertTrue(usesProxy("tests/other"));
            hub.fail(request -> true, LocalHub.status(302, "Location", address("")));
            assertRefused(IOException.class, () -> fetch("tests/other"), "not secure");
        } finally {
            HttpsURLConnection.setDefaultSSLSocketFactory(usual);
        }
    }

    private SSLContext selfSigned() throws Exception {
        Path file = home.resolve("keys.p12");
        List<String> command =
                new ArrayList<>(
                        List.of(
                                Path.of(System.getProperty("java.home"), "bin", "keytool")
                                        .toString(),
                                "-keystore",
                                file.toString()));
        command.addAll(
                List.of(
                        "-genkeypair -keyalg EC -dname CN=test -ext san=ip:127.0.0.1 -storepass password"
                                .split(" ")));
        assertEquals(0, new ProcessBuilder(command).start().waitFor());
        char[] password = "password".toCharArray();
        KeyStore keys = KeyStore.getInstance(file.toFile(), password);
        KeyManagerFactory own = KeyManagerFactory.getInstance("PKIX");
        own.init(keys, password);
        TrustManagerFactory trusted = TrustManagerFactory.getInstance("PKIX");
        trusted.init(keys);
        SSLContext tls = SSLContext.getInstance("TLS");
        tls.init(own.getKeyManagers(), trusted.getTrustManagers(), null);
        return tls;
    }
}
