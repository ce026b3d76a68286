fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // The JVM unloads a library with its class loader, which must not take the helper threads' code away.
        Ok("linux") => println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete"),
        // Otherwise C programs would look for the library where it was built.
        Ok("macos") => {
            println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libcorten_native.dylib")
        }
        _ => {}
    }
    println!("cargo::rerun-if-changed=build.rs");
}
