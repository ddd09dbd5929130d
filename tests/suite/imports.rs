//! Imports run one way: no files of a crate import each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{
    Item, ItemMod, UseTree,
    visit::{self, Visit},
};

/// A module's names, from the crate's root down.
type Module = Vec<String>;
/// The modules that each module imports.
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// Every path that a file writes, in a `use` or elsewhere, outside its tests and macro calls.
#[derive(Default)]
struct Paths {
    all: Vec<Vec<String>>,
    use_prefix: Vec<String>,
}

impl Visit<'_> for Paths {
    fn visit_item_mod(&mut self, _: &ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.all.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_use_tree(&mut self, tree: &UseTree) {
        let last = match tree {
            UseTree::Path(path) => {
                self.use_prefix.push(path.ident.to_string());
                self.visit_use_tree(&path.tree);
                self.use_prefix.pop();
                return;
            }
            UseTree::Group(group) => return visit::visit_use_group(self, group),
            UseTree::Name(name) => name.ident.to_string(),
            UseTree::Rename(rename) => rename.ident.to_string(),
            UseTree::Glob(_) => "*".into(),
        };
        self.all.push([self.use_prefix.clone(), vec![last]].concat());
    }
}

/// Reads a module's file, and those of the modules that it declares.
fn read(file: &Path, module: &Module, files: &mut BTreeMap<Module, Paths>) {
    let syntax = syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap();
    for item in &syntax.items {
        // A module with a `path` is borrowed from another crate.
        if let Item::Mod(ItemMod { ident, content: None, attrs, .. }) = item
            && ident != "tests"
            && !attrs.iter().any(|attribute| attribute.path().is_ident("path"))
        {
            let name = file.with_file_name(ident.to_string());
            let file = if name.is_dir() { name.join("mod.rs") } else { name.with_extension("rs") };
            read(&file, &[module.clone(), vec![ident.to_string()]].concat(), files);
        }
    }
    files.entry(module.clone()).or_default().visit_file(&syntax);
}

fn imports(root: &Path) -> Imports {
    let mut files = BTreeMap::new();
    read(root, &Vec::new(), &mut files);
    let resolve = |from: &Module, path: &[String]| {
        let mut module = from.clone();
        for name in path {
            let child = [module.clone(), vec![name.clone()]].concat();
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if files.contains_key(&child) => module = child,
                // The root gives the other crates these short names.
                "policy" | "formats" | "common" if module.is_empty() => return None,
                _ => break,
            }
        }
        (module != *from).then_some(module)
    };
    let of_file = |(module, paths): (&Module, &Paths)| {
        (module.clone(), paths.all.iter().filter_map(|path| resolve(module, path)).collect())
    };
    files.iter().map(of_file).collect()
}

/// One circle, if there is any.
fn circle(mut imports: Imports) -> Option<Vec<String>> {
    // A file that imports none of those that are left is in no circle.
    while let Some(leaf) = imports.iter().find(|(_, used)| used.is_empty()) {
        let leaf = leaf.0.clone();
        imports.remove(&leaf);
        for used in imports.values_mut() {
            used.remove(&leaf);
        }
    }
    let (mut walk, mut next) = (Vec::new(), imports.keys().next()?);
    while !walk.contains(&next) {
        walk.push(next);
        next = imports[next].first()?;
    }
    let from_the_repeat = walk.into_iter().skip_while(|module| *module != next);
    Some(from_the_repeat.map(|module| module.join("::")).collect())
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for root in [
        "bot-filter/src/lib.rs",
        "bot-filter-common/src/lib.rs",
        "bot-filter-ebpf/src/main.rs",
        "bot-filter-formats/src/lib.rs",
        "bot-filter-policy/src/lib.rs",
        "tests/bench/main.rs",
        "tests/src/lib.rs",
        "xtask/src/main.rs",
    ] {
        let file = PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name(root);
        assert_eq!(circle(imports(&file)), None, "in {root}");
    }
}

#[test]
fn a_circle_through_a_use_and_a_call_is_found() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("lib.rs", "mod a; mod b; mod c; pub use a::A;"),
        ("a.rs", "use crate::{b::{self, B}, c};"),
        ("b.rs", "fn f() { super::a::g() }"),
        ("c.rs", "use std::fs;"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(circle(imports(&folder.path().join("lib.rs"))).unwrap(), ["a", "b"]);
}
