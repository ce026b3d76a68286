package dev.corten.models.internal.hub;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.net.SocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLSocketFactory;

/**
 * TLS through a proxy that wants a password. The JDK sends none for a tunnel, unless a property is
 * changed for the whole JVM before its first request.
 */
final class Tunnels extends SSLSocketFactory {

    private static final int MAX_ANSWER = 1 << 16;

    private final SSLSocketFactory tls = HttpsURLConnection.getDefaultSSLSocketFactory();
    private final InetSocketAddress proxy;
    private final String authorization;

    Tunnels(InetSocketAddress proxy, String authorization) {
        this.proxy = proxy;
        this.authorization = authorization;
    }

    /** The JDK connects this plain socket, and then asks for TLS on top of it. */
    @Override
    public Socket createSocket() {
        return new Socket(Proxy.NO_PROXY) {
            @Override
            public void connect(SocketAddress server, int timeout) throws IOException {
                try {
                    super.connect(proxy, timeout);
                    setSoTimeout(timeout);
                    askForTunnel(this, (InetSocketAddress) server);
                } catch (IOException e) {
                    close();
                    throw e;
                }
            }
        };
    }

    private void askForTunnel(Socket socket, InetSocketAddress server) throws IOException {
        String host = server.getHostString();
        String target = (host.contains(":") ? '[' + host + ']' : host) + ':' + server.getPort();
        String request =
                "CONNECT %s HTTP/1.1\r\nHost: %1$s\r\nProxy-Authorization: %s\r\n\r\n"
                        .formatted(target, authorization);
        socket.getOutputStream().write(request.getBytes(StandardCharsets.ISO_8859_1));
        StringBuilder answer = new StringBuilder();
        // Byte by byte, since what follows belongs to TLS.
        while (answer.indexOf("\r\n\r\n", answer.length() - 4) < 0) {
            int next = socket.getInputStream().read();
            if (next < 0 || answer.length() > MAX_ANSWER) {
                throw new IOException("the proxy gave no whole answer");
            }
            answer.append((char) next);
        }
        Matcher status = Pattern.compile("HTTP/\\S+ (\\d{3})").matcher(answer);
        String code = status.lookingAt() ? status.group(1) : "nothing known";
        if (!code.startsWith("2")) {
            throw new IOException("the proxy answered " + code);
        }
    }

    @Override
    public Socket createSocket(Socket tunnel, String host, int port, boolean closes)
            throws IOException {
        return tls.createSocket(tunnel, host, port, closes);
    }

    /** The JDK tries this if TLS on the tunnel fails. It must not go past the proxy. */
    @Override
    public Socket createSocket(String host, int port) throws IOException {
        throw new IOException("cannot start TLS through the proxy");
    }

    @Override
    public Socket createSocket(String host, int port, InetAddress from, int fromPort)
            throws IOException {
        return createSocket(host, port);
    }

    @Override
    public Socket createSocket(InetAddress host, int port) throws IOException {
        return createSocket(host.getHostAddress(), port);
    }

    @Override
    public Socket createSocket(InetAddress host, int port, InetAddress from, int fromPort)
            throws IOException {
        return createSocket(host, port);
    }

    @Override
    public String[] getDefaultCipherSuites() {
        return tls.getDefaultCipherSuites();
    }

    @Override
    public String[] getSupportedCipherSuites() {
        return tls.getSupportedCipherSuites();
    }
}
