//! Imports point one way: down the table of layers in `docs/architecture.md`, and never in a circle within a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module's path from the crate's root.
type Module = Vec<String>;

struct File {
    /// A `mod.rs`.
    is_folder: bool,
    tokens: Vec<TokenTree>,
}

type Tree = BTreeMap<Module, File>;

/// From the text of each file, by its path under `src/`. Tests may import whatever they like, and are left out.
fn tree<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Tree {
    let parse = |(path, text): (&str, &str)| {
        let name = path.trim_end_matches(".rs").trim_end_matches("/mod");
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let tokens = product.parse::<TokenStream>().unwrap().into_iter().collect();
        (name.split('/').map(str::to_owned).collect(), File { is_folder: path.ends_with("/mod.rs"), tokens })
    };
    let is_product = |(path, _): &(&str, &str)| !path.contains("tests") && !["lib.rs", "main.rs"].contains(path);
    files.into_iter().filter(is_product).map(parse).collect()
}

/// Every `a::b::c`, with `a::{b, c}` spelt out.
fn collect_paths(tokens: &[TokenTree], prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let (mut path, mut colons) = (prefix.to_vec(), 2);
    for token in tokens {
        let continues = colons == 2;
        colons = if matches!(token, TokenTree::Punct(mark) if mark.as_char() == ':') { colons % 2 + 1 } else { 0 };
        if colons == 0 && !continues && path.len() > prefix.len() {
            paths.push(std::mem::replace(&mut path, prefix.to_vec()));
        }
        match token {
            TokenTree::Ident(name) => path.push(name.to_string()),
            TokenTree::Group(group) => {
                let inner: Vec<TokenTree> = group.stream().into_iter().collect();
                let is_list = continues && group.delimiter() == Delimiter::Brace;
                collect_paths(&inner, &if is_list { std::mem::take(&mut path) } else { Vec::new() }, paths);
            }
            _ => {}
        }
    }
    paths.extend((path.len() > prefix.len()).then_some(path));
}

/// The modules that `from` names by `crate::` or `super::`, which is how every file reaches another.
fn imports(tree: &Tree, from: &Module) -> BTreeSet<Module> {
    let mut paths = Vec::new();
    collect_paths(&tree[from].tokens, &[], &mut paths);
    let resolve = |path: Vec<String>| {
        let ups = path.iter().take_while(|name| *name == "super").count();
        let (mut module, rest) = match path.split_first()? {
            (first, rest) if first == "crate" => (Vec::new(), rest),
            _ if ups > 0 => (from[..from.len() - ups].to_vec(), &path[ups..]),
            _ => return None,
        };
        // Alone, the word is a visibility.
        rest.first()?;
        module.extend_from_slice(rest);
        while !module.is_empty() && !tree.contains_key(&module) {
            module.pop();
        }
        Some(module)
    };
    paths.into_iter().filter_map(resolve).collect()
}

/// `layers` has the top-level modules of each layer, from the top down.
fn faults(tree: &Tree, layers: &[Vec<&str>]) -> BTreeSet<String> {
    let layer = |name: &String| layers.iter().position(|layer| layer.contains(&name.as_str()));
    let (mut faults, mut edges) = (BTreeSet::new(), BTreeSet::new());
    for (from, file) in tree {
        let name = from.join("/");
        if layer(&from[0]).is_none() {
            faults.insert(format!("{} is in no layer", from[0]));
        }
        let is_code = |token: &TokenTree| {
            ["fn", "struct", "enum", "trait", "impl", "type", "const", "static"].contains(&token.to_string().as_str())
        };
        if file.is_folder && file.tokens.iter().any(is_code) {
            faults.insert(format!("{name}/mod.rs does more than declare and re-export"));
        }
        for to in imports(tree, from).into_iter().filter(|to| to != from) {
            let common = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            if to.is_empty() {
                faults.insert(format!("{name} imports from lib.rs"));
            } else if common == to.len() {
                faults.insert(format!("{name} imports from {}/mod.rs, which declares it", to.join("/")));
            } else if layer(&to[0]) < layer(&from[0]) {
                faults.insert(format!("{name} imports from {}, which is above it", to[0]));
            } else if common < from.len() {
                // The import counts for the two files or folders that lie side by side.
                edges.insert((from[..=common].join("/"), to[..=common].join("/")));
            }
        }
    }
    faults.extend(circles(edges).into_iter().map(|(from, to)| format!("{from} imports from {to} in a circle")));
    faults
}

/// What is left of the edges once all that lead into or out of a dead end are gone.
fn circles(mut edges: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let (starts, ends): (BTreeSet<String>, BTreeSet<String>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| ends.contains(from) && starts.contains(to));
        if edges.len() == before {
            return edges;
        }
    }
}

/// The names in backquotes in the first column of the table under "Layers".
fn documented_layers() -> Vec<Vec<&'static str>> {
    let page = include_str!("../../docs/architecture.md");
    let section = page.split("\n## ").find(|section| section.starts_with("Layers")).unwrap();
    let names = |cell: &'static str| {
        cell.split('`').skip(1).step_by(2).map(|name| name.trim_end_matches('/').trim_end_matches(".rs")).collect()
    };
    section.lines().filter(|line| line.starts_with("| `")).map(|row| names(row.split('|').nth(1).unwrap())).collect()
}

#[test]
fn the_sources_keep_to_their_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let pattern = format!("{}/**/*.rs", glob::Pattern::escape(root.to_str().unwrap()));
    let read =
        |path: &Path| (path.strip_prefix(&root).unwrap().display().to_string(), fs::read_to_string(path).unwrap());
    let files: Vec<(String, String)> = glob::glob(&pattern).unwrap().map(|path| read(&path.unwrap())).collect();
    let (tree, layers) = (tree(files.iter().map(|(path, text)| (path.as_str(), text.as_str()))), documented_layers());

    assert_eq!(faults(&tree, &layers), BTreeSet::new());
    for name in layers.concat().into_iter().filter(|name| *name != "main") {
        assert!(tree.contains_key(&vec![name.to_owned()]), "the table names {name}, which does not exist");
    }
}

#[test]
fn each_kind_of_wrong_import_is_found() {
    let found = |path: &str, text: &str| {
        let sound = [
            ("top/mod.rs", "mod a; mod b; mod inner; pub use a::A;"),
            ("top/a.rs", "use super::{b::B, inner}; use crate::low::{self, L}; pub(crate) struct A;"),
            ("top/b.rs", "// use super::a::A;\nconst B: &str = \"crate::VERSION\";"),
            ("top/inner/mod.rs", "mod c;"),
            ("top/inner/c.rs", "use crate::top::{b, b::B,}; pub(super) fn c() {}"),
            ("low.rs", "#[cfg(test)]\nmod tests { use crate::top::A; }"),
        ];
        let tree = tree(sound.into_iter().chain([(path, text)]));
        faults(&tree, &[vec!["top"], vec!["low"]]).into_iter().collect::<Vec<_>>().join("; ")
    };
    assert_eq!(found("top/d.rs", "use super::a::A;"), "");
    for (path, text, fault) in [
        ("low.rs", "use crate::top::A;", "low imports from top, which is above it"),
        ("low.rs", "use crate::{low::L, top::{a::A}};", "low imports from top, which is above it"),
        ("low.rs", "fn f() { println!(\"{}\", crate::top::name()); }", "low imports from top, which is above it"),
        ("low.rs", "fn f(error: crate::Error) {}", "low imports from lib.rs"),
        ("top/b.rs", "use super::A;", "top/b imports from top/mod.rs, which declares it"),
        ("top/b.rs", "use super::a::A;", "top/b imports from top/a in a circle"),
        ("top/inner/c.rs", "use super::super::a::A;", "top/inner imports from top/a in a circle"),
        ("top/inner/mod.rs", "mod c; fn f() {}", "top/inner/mod.rs does more than declare and re-export"),
        ("new.rs", "", "new is in no layer"),
    ] {
        assert!(found(path, text).contains(fault), "{text}: {}", found(path, text));
    }
}
