//! The table of modules in `docs/architecture.md`, against the code.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::harness::system::files_under;

/// Each module's row, counted from the top.
fn rows() -> HashMap<&'static str, usize> {
    let lines = include_str!("../docs/architecture.md").lines();
    let table = lines.skip_while(|it| *it != "| Module | Job |").skip(2).take_while(|it| it.starts_with('|'));
    let modules = |line: &'static str| line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
    table.enumerate().flat_map(|(row, line)| modules(line).map(move |module| (module, row))).collect()
}

#[test]
fn a_module_imports_only_from_the_rows_below_its_own() {
    let (rows, source) = (rows(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let (import, mut faults) = (Regex::new(r"\bcrate::(\w*)").unwrap(), Vec::new());
    for path in files_under(&source).unwrap() {
        let file = path.strip_prefix(&source).unwrap().to_str().unwrap();
        let module = file.split(['/', '.']).next().unwrap();
        if !file.ends_with(".rs") || ["lib", "main"].contains(&module) {
            continue;
        }
        let own_row = rows.get(module).unwrap_or_else(|| panic!("the table lacks `{module}`"));
        let text = fs::read_to_string(&path).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for (_, [other]) in code.flat_map(|line| import.captures_iter(line)).map(|it| it.extract()) {
            if other != module && rows.get(other).is_none_or(|row| row <= own_row) {
                faults.push(format!("src/{file} imports `crate::{other}`"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
