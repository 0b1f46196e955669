use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rocspan_wire::stacks::{MAX_TEXT, Stamp};

use super::binaries::function_name;
use super::*;
use crate::live::decode::Decoder;
use crate::live::{Capture, Settings};

struct Process {
    stacks: Stacks,
    shared: Shared,
}

impl Process {
    fn new() -> Self {
        Self::of(Settings { capture: Capture::NATIVE_STACKS, ..Settings::default() })
    }

    fn of(settings: Settings) -> Self {
        Self { stacks: Stacks::default(), shared: Decoder::new(&settings).shared }
    }

    fn define(&mut self, id: u32, definition: Definition) {
        self.stacks.define(id, &definition.to_tail(), std::process::id(), &mut self.shared);
    }

    fn stack(&mut self, id: u32, frames: &[u32]) -> Option<Vec<String>> {
        let frames: Vec<_> = frames.iter().map(|id| id.to_le_bytes()).collect();
        self.define(id, Definition::Stack { frames: &frames, is_cut: false });
        Some(self.stacks.get(id)?.frames().iter().map(|it| it.function.to_string()).collect())
    }

    /// The functions at these addresses of a file.
    fn functions(&mut self, path: &Path, stamp: Option<Stamp>, offsets: &[u64]) -> Vec<String> {
        self.define(1, Definition::Binary { path: path.as_os_str().as_bytes(), stamp });
        let of = |&offset| {
            self.define(2, Definition::Address { binary: 1, offset });
            self.stack(3, &[2]).unwrap()
        };
        offsets.iter().flat_map(of).collect()
    }
}

fn source(function: &str) -> Definition<'_> {
    Definition::Source { function: function.as_bytes(), file: b"/a.py", line: 3 }
}

fn stamp(path: &Path) -> Option<Stamp> {
    Stamp::of(&path.metadata().unwrap())
}

#[test]
fn a_stack_with_a_frame_that_is_not_defined_is_none() {
    let mut process = Process::new();
    process.define(1, source("inner"));
    process.define(2, source("outer"));
    assert_eq!(process.stack(3, &[1, 2]).unwrap(), ["outer", "inner"]);
    assert_eq!([process.stack(4, &[1, 9]), process.stack(5, &[1, 3])], [None, None]);
    assert_eq!(process.stacks.get(1), None);
}

#[test]
fn definitions_are_bounded_in_number_and_in_bytes() {
    let mut process = Process::new();
    let last = MAX_DEFINITIONS as u32 + 10;
    (1..=last).for_each(|id| process.define(id, source("f")));
    assert_eq!(process.stacks.defined.len(), MAX_DEFINITIONS);
    assert!(process.stack(0, &[last - LIFETIME]).is_some() && process.shared.notes.is_empty());

    let long = [b'x'; MAX_TEXT];
    let large = Definition::Source { function: &long, file: &long, line: 1 };
    (1..=LIFETIME).for_each(|id| process.define(last + id, large));
    assert!(process.stacks.defined.len() < MAX_BYTES / (2 * MAX_TEXT));
    assert!(process.shared.notes.first().unwrap().contains("too many different stacks"));
}

#[test]
fn a_pipe_a_folder_and_another_file_are_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let [pipe, other] = ["pipe", "other"].map(|name| folder.path().join(name));
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    std::fs::write(&other, "rebuilt").unwrap();
    for path in [&*pipe, folder.path(), &*other] {
        let mut process = Process::new();
        let found = process.functions(path, Some(Stamp { bytes: 7, modified: 1 }), &[0x2a]);
        assert_eq!(found, [format!("{}+0x2a", path.file_name().unwrap().display())]);
        assert!(process.shared.notes.first().unwrap().contains("has changed, is gone"));
    }
}

#[test]
fn a_function_is_named_without_its_parameters() {
    assert_eq!(function_name("_ZN6solver4stepIfEEvPT_i"), "solver::step<float>");
    assert_eq!(["f", "_Zebra"].map(function_name), ["f", "_Zebra"]);
    let long = format!("_ZN{}1fEv", format!("200{}", "n".repeat(200)).repeat(9));
    assert!(function_name(&long).starts_with("nnn") && function_name(&long).len() == MAX_TEXT);
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[test]
fn a_damaged_binary_still_gives_each_address_a_frame() {
    let folder = tempfile::tempdir().unwrap();
    let [source, path] = ["a.c", "a.so"].map(|name| folder.path().join(name));
    std::fs::write(
        &source,
        "int g(); static int in(int x) { return g(x) + 1; } int out() { return in(2) + 1; }",
    )
    .unwrap();
    let flags = ["-g", "-O2", "-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro", "-o"];
    assert!(Command::new("cc").args(flags).args([&path, &source]).status().unwrap().success());
    let (whole, offsets) = (std::fs::read(&path).unwrap(), Vec::from_iter((0..0x600).step_by(4)));
    let functions = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        Process::new().functions(&path, stamp(&path), &offsets)
    };
    assert!(functions(&whole).windows(2).any(|pair| pair == ["out", "in"]));
    let guest = Settings { capture: Capture::NATIVE_STACKS, guest: Some(1), ..Settings::default() };
    for unasked in [guest, Settings::default()] {
        let found = Process::of(unasked).functions(&path, stamp(&path), &offsets);
        assert!(found.iter().all(|name| name.starts_with("a.so+0x")));
    }
    proptest!(seeded(100), |(changes in vec((0..whole.len(), any::<u8>()), 1..40))| {
        let mut bytes = whole.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        prop_assert!(functions(&bytes).len() >= offsets.len());
    });
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_definition_reads_back(bytes in vec(any::<u8>(), 4..80), number: u32, large in 1..u64::MAX) {
        let (function, file) = bytes.split_at(number as usize % bytes.len());
        for definition in [
            Definition::Stack { frames: bytes.as_chunks().0, is_cut: number.is_multiple_of(2) },
            Definition::Source { function, file, line: number },
            Definition::Binary { path: file, stamp: Some(Stamp { bytes: large, modified: !large }) },
            Definition::Binary { path: file, stamp: None },
            Definition::Address { binary: number, offset: large },
        ] {
            let tail = definition.to_tail();
            prop_assert_eq!(Definition::read(&tail), Some(definition));
        }
    }

    /// The bytes are small, so that they make kinds and IDs that exist, and no absolute path.
    #[test]
    fn any_tails_give_only_bounded_stacks(
        tails in vec((0..4u32, vec(prop_oneof![4 => Just(0), 1 => 0..5u8], 0..24)), 0..60),
    ) {
        let Process { mut stacks, mut shared } = Process::new();
        for (id, tail) in tails {
            stacks.define(id, &tail, 0, &mut shared);
            let frames = stacks.get(id).map_or(1, |stack| stack.frames().len());
            prop_assert!((1..=MAX_FRAMES + 1).contains(&frames));
        }
    }
}
