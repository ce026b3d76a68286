//! The CPU back end's folders import one way, in the order of the paragraphs of its `lib.rs`.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

fn sources(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![fs::read_to_string(path.with_extension("rs")).unwrap()],
    }
}

#[test]
fn the_kernels_import_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cpu/src");
    let listing = fs::read_to_string(root.join("lib.rs")).unwrap().replace('\r', "");
    let modules = |paragraph: &str| {
        paragraph
            .lines()
            .filter_map(|line| Some(line.split_once("mod ")?.1.strip_suffix(';')?.to_string()))
            .collect::<Vec<_>>()
    };
    let levels: HashMap<String, usize> = listing
        .split("\n\n")
        .enumerate()
        .flat_map(|(level, text)| modules(text).into_iter().map(move |name| (name, level)))
        .collect();
    assert!(levels.len() > 10);
    for (module, level) in &levels {
        for source in sources(&root.join(module)) {
            for path in source.split("crate::").skip(1) {
                let is_name = |c: char| c.is_alphanumeric() || c == '_';
                let end = if path.starts_with('{') { path.find('}') } else { path.find(|c| !is_name(c)) };
                for name in path[..end.unwrap()].split(|c| !is_name(c)) {
                    let name = if ["View", "Output"].contains(&name) { "arrays" } else { name };
                    assert!(
                        name == module || levels.get(name).is_none_or(|other| other < level),
                        "{module} imports {name}"
                    );
                }
            }
        }
    }
}
