package dev.corten.models.internal.hub;

import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.ProxySelector;
import java.net.URI;
import java.net.URL;
import java.util.Locale;
import java.util.Optional;

import javax.net.ssl.HttpsURLConnection;

/** Opens connections through the JVM's proxy, or else the one that the environment names. */
final class Proxies {

    /** The JDK reuses a connection only with the factory that made it. */
    private Tunnels tunnels;

    /** Nothing is sent yet. */
    HttpURLConnection open(URL url) throws IOException {
        String scheme = url.getProtocol();
        Optional<String> setting =
                HubSettings.firstSet(
                        scheme + "_proxy",
                        scheme.toUpperCase(Locale.ROOT) + "_PROXY",
                        "all_proxy",
                        "ALL_PROXY");
        if (setting.isEmpty() || jvmDecides(url) || isExempt(url)) {
            return (HttpURLConnection) url.openConnection();
        }
        ServerAddress proxy =
                ServerAddress.parse(
                        setting.get(),
                        HubSettings.value(setting.get()),
                        "|http|socks5h?",
                        "http:// or socks5://");
        boolean isSocks = proxy.scheme.startsWith("socks");
        int port = proxy.url().getPort() >= 0 ? proxy.url().getPort() : isSocks ? 1080 : 80;
        InetSocketAddress place = new InetSocketAddress(proxy.url().getHost(), port);
        Proxy route = new Proxy(isSocks ? Proxy.Type.SOCKS : Proxy.Type.HTTP, place);
        if (proxy.authorization == null) {
            return (HttpURLConnection) url.openConnection(route);
        }
        if (isSocks) {
            throw new IOException(
                    setting.get()
                            + " has a user for a SOCKS proxy, which the JVM takes only from"
                            + " java.net.Authenticator");
        }
        if (scheme.equals("http")) {
            HttpURLConnection connection = (HttpURLConnection) url.openConnection(route);
            connection.setRequestProperty("Proxy-Authorization", proxy.authorization);
            return connection;
        }
        if (tunnels == null) {
            tunnels = new Tunnels(place, proxy.authorization);
        }
        HttpsURLConnection connection = (HttpsURLConnection) url.openConnection(Proxy.NO_PROXY);
        connection.setSSLSocketFactory(tunnels);
        return connection;
    }

    private static boolean jvmDecides(URL url) {
        if (!System.getProperty(url.getProtocol() + ".proxyHost", "").isEmpty()) {
            return true;
        }
        ProxySelector selector = ProxySelector.getDefault();
        try {
            return selector != null
                    && selector
                            .select(URI.create(url.getProtocol() + "://" + url.getAuthority()))
                            .stream()
                            .anyMatch(proxy -> proxy.type() != Proxy.Type.DIRECT);
        } catch (IllegalArgumentException e) {
            return false;
        }
    }

    /** An entry of NO_PROXY is *, or a host or a domain with an optional port. */
    private static boolean isExempt(URL url) {
        String host = '.' + url.getHost().toLowerCase(Locale.ROOT).replaceAll("[\\[\\]]", "");
        for (String entry : HubSettings.get("no_proxy", "NO_PROXY").orElse("").split("[,\\s]+")) {
            String end =
                    '.'
                            + entry.toLowerCase(Locale.ROOT)
                                    .replaceAll("^(\\w+://)?\\*?\\.?|[\\[\\]]", "");
            if (entry.equals("*")
                    || !entry.isEmpty()
                            && (host.endsWith(end) || (host + ':' + port(url)).endsWith(end))) {
                return true;
            }
        }
        return false;
    }

    static int port(URL url) {
        return url.getPort() >= 0 ? url.getPort() : url.getDefaultPort();
    }
}
