//! How the library is linked.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // It must stay mapped: see the bindings' `java/unload.rs`.
        Ok("linux") => println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete"),
        // Otherwise a C program would look for it in the folder where it was built.
        Ok("macos") => {
            println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libcorten_native.dylib")
        }
        _ => {}
    }
    println!("cargo::rerun-if-changed=build.rs");
}
