//! The committed C header is the one that cbindgen makes from the sources.

use std::path::Path;

#[test]
fn the_header_has_not_drifted() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../bindings");
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src(root.join("src/c/mod.rs")).generate().unwrap();
    let generated = Path::new(env!("CARGO_TARGET_TMPDIR")).join("corten.h");
    bindings.write_to_file(&generated);
    let read = |path: &Path| std::fs::read_to_string(path).unwrap();
    let is_current = read(&generated).lines().eq(read(&root.join("include/corten.h")).lines());
    assert!(is_current, "include/corten.h differs from {}: run `make header`", generated.display());
}
