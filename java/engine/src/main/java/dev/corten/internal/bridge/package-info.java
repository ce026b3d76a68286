/**
 * The native library: how it is loaded, what crosses to it, and what it reports.
 *
 * <p>The build writes {@code Native}, {@code NativeText} and {@code Codes} from the Rust sources.
 */
package dev.corten.internal.bridge;
