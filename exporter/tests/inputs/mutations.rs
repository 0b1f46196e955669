//! Seeded damage to a sample of each format: it is read or refused, with no panic and no hang.
//!
//! `ROCSPAN_FUZZ_ROUNDS` sets how many files are tried for each.

use std::fs;
use std::io::Read;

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
    let rounds = std::env::var("ROCSPAN_FUZZ_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("input"), folder.path().join("output"));
    let mut accepted = 0;
    for seed in 0..rounds {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), clean.to_vec());
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut rng));
        fs::write(&input, &bytes).unwrap();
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
            fs::read_to_string(format!("../examples/recording/runtime_{table}.csv")).unwrap();
        fuzz(text.split_inclusive('\n').take(8).collect::<String>().as_bytes());
    }
}

#[test]
fn pftrace() {
    fuzz_sample("format-1.pftrace");
}

/// A chunk's checksum would stop most damage before it reached the packets.
#[test]
fn pftrace_packets() {
    let mut plain = rocspan_protos::signature().encode_to_vec();
    let stored = Trace::decode(&*fs::read(sample("format-1.pftrace")).unwrap()).unwrap();
    for chunk in stored.packet.iter().filter_map(|packet| packet.compressed_packets.as_deref()) {
        ZlibDecoder::new(chunk).read_to_end(&mut plain).unwrap();
    }
    fuzz(&plain);
}
