//! Seeded damage to a sample of each format: it is read or refused, with no panic and no hang.
//!
//! `ROCSPAN_FUZZ_ROUNDS` sets how many files are tried for each.

use std::fs;
use std::io::Read;
use std::path::Path;

use fastrand::Rng;
use flate2::read::ZlibDecoder;
use prost::Message;
use rocspan_protos::Trace;

use crate::{read, sample, write};

const WORDS: [&[u8]; 16] = [
    b"0",
    b"-1",
    b"1e999",
    b"4294967296",
    b"9223372036854775807",
    b"18446744073709551615",
    b"null",
    b"[]",
    b"{}",
    b"\"\"",
    b"\"",
    b",",
    b":",
    b"\n",
    "é".as_bytes(),
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..=bytes.len());
    let until = |end: fn(&u8) -> bool| at + bytes[at..].iter().take_while(|b| !end(b)).count();
    let (piece, word) =
        (at..bytes.len().min(at + rng.usize(..200)), WORDS[rng.usize(..WORDS.len())]);
    match rng.u8(..10) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(piece)),
        2 => drop(bytes.splice(at..at, bytes[piece].to_vec())),
        3 => drop(bytes.splice(at..at, word.iter().copied())),
        4 | 5 => bytes.get_mut(at).into_iter().for_each(|byte| *byte = rng.u8(..)),
        6 => bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1 << rng.u8(..3)),
        // Another number in place of one leaves text well formed, and so gets furthest.
        _ => {
            let start = until(u8::is_ascii_digit);
            let len = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            bytes.splice(start..start + len, WORDS[rng.usize(..6)].iter().copied());
        }
    }
}

fn fuzz(clean: &[u8]) {
    fuzz_with(clean, |bytes, input| fs::write(input, bytes).unwrap());
}

/// `make` turns the damaged bytes into a file or folder.
fn fuzz_with(clean: &[u8], make: fn(&[u8], &Path)) {
    let rounds = std::env::var("ROCSPAN_FUZZ_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..rounds {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), clean.to_vec());
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut rng));
        let folder = tempfile::tempdir().unwrap();
        let (input, output) = (folder.path().join("input"), folder.path().join("output"));
        make(&bytes, &input);
        let tried =
            std::panic::catch_unwind(|| read(&input).map(|records| write(&records, &output)));
        accepted += u64::from(tried.unwrap_or_else(|_| panic!("seed {seed}")).is_ok());
    }
    assert!(accepted * 50 > rounds, "only {accepted} files got past the parser");
}

fn fuzz_sample(name: &str) {
    fuzz(&fs::read(sample(name)).unwrap());
}

#[test]
fn rocprofv3_json() {
    fuzz_sample("rocprofv3.json");
}

#[test]
fn kineto() {
    fuzz_sample("kineto.json");
}

#[test]
fn roctracer() {
    fuzz_sample("roctracer.txt");
}

#[test]
fn csv() {
    for table in ["hip_api_trace", "kernel_trace", "memory_copy_trace", "scratch_memory_trace"] {
        let text =
            fs::read_to_string(format!("../../examples/recording/runtime_{table}.csv")).unwrap();
        fuzz(text.split_inclusive('\n').take(8).collect::<String>().as_bytes());
    }
}

/// Statements that the damage has made invalid are left out.
fn make_database(script: &[u8], path: &Path) {
    let database = rusqlite::Connection::open(path).unwrap();
    database.execute_batch("PRAGMA synchronous = OFF; PRAGMA page_size = 512; BEGIN").unwrap();
    String::from_utf8_lossy(script).split(";\n").for_each(|it| drop(database.execute_batch(it)));
    drop(database.execute_batch("COMMIT"));
}

/// Damage to the script gives sound files with odd rows, and damage to the file reaches its pages.
fn fuzz_database(name: &str) {
    let script = fs::read(sample(name)).unwrap();
    fuzz_with(&script, make_database);
    let file = tempfile::NamedTempFile::new().unwrap();
    make_database(&script, file.path());
    fuzz(&fs::read(file.path()).unwrap());
}

#[test]
fn rocpd() {
    fuzz_database("rocpd.sql");
}

#[test]
fn rpd() {
    fuzz_database("rpd.sql");
}

#[test]
fn rpd_of_the_sdk() {
    fuzz_database("rpd-sdk.sql");
}

#[test]
fn trace_lite() {
    fuzz_database("trace-lite.sql");
}

#[test]
fn rocprof() {
    fuzz_database("rocprof.sql");
    fuzz_sample("rocprof.json");
    fuzz_sample("rocprof.csv");
}

#[test]
fn thread_trace() {
    const NAMES: [&str; 5] = ["filenames", "code", "wave", "occupancy", "se1_perfcounter"];
    let lines = r#"{"counter_names":["SQ_WAVES"],"version":"3.0.0","wave_filenames":{"1":{"2":{"0":{"0":["wave.json",1000,1120]}}}}}
        {"code":[["; _Z5scalePf",0,0,"",2,256,0,0],["s_nop 0",0,1,"a.hip:3",2,256,2,8],["s_endpgm",0,2,"",2,264,2,9]]}
        {"wave":{"begin":1000,"end":1120,"cu":3,"instructions":[[1008,1,0,4,1],[1012,9,96,100,2]],"timeline":[[1,8],[2,4],[3,108]]}}
        {"0":[1048838145,1174405121],"1":[[1000,3,2,0,1,1],[1120,3,2,0,0,1]],"dispatches":{"1":"scale"}}
        {"data":[[1100,7,0,0,0,3,0]]}"#;
    fuzz_with(lines.as_bytes(), |bytes, folder| {
        fs::create_dir(folder).unwrap();
        for (name, line) in NAMES.iter().zip(bytes.split(|byte| *byte == b'\n')) {
            fs::write(folder.join(format!("{name}.json")), line).unwrap();
        }
    });
}

#[test]
fn pftrace() {
    fuzz_sample("format-1.pftrace");
}

/// A chunk's checksum would stop most damage before it reached the packets.
#[test]
fn pftrace_packets() {
    let mut plain = rocspan_formats::pftrace::signature().encode_to_vec();
    let stored = Trace::decode(&*fs::read(sample("format-1.pftrace")).unwrap()).unwrap();
    for chunk in stored.packet.iter().filter_map(|packet| packet.compressed_packets.as_deref()) {
        ZlibDecoder::new(chunk).read_to_end(&mut plain).unwrap();
    }
    fuzz(&plain);
}

#[test]
fn rocprofv3_pftrace() {
    fuzz(&crate::rocprofv3_pftrace::of_rocm_7().finish());
}
