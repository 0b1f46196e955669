//! rocprofv3's input files: lines of counters, or jobs in JSON or YAML.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::Command;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::absent;
use super::line::{Setting, Value, find, is_switch, long_name, truth};

const MAX_BYTES: u64 = 1 << 20;

/// The options of one pass.
#[derive(Default)]
pub struct Job {
    pub settings: Vec<Setting>,
    /// What the name of its folder starts with.
    pub folder: &'static str,
}

#[derive(Deserialize)]
#[serde(expecting = "a list `jobs`")]
struct Jobs {
    jobs: Vec<Map<String, Json>>,
}

pub fn read(run: &Command, path: &Path, notes: &mut Vec<String>) -> anyhow::Result<Vec<Job>> {
    let text = || {
        let mut text = String::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)?;
        ensure!(text.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB");
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    };
    let of = |Jobs { jobs }| jobs.into_iter().map(|keys| job(run, keys)).collect::<Result<_, _>>();
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let jobs: Vec<_> = match ending.as_encoded_bytes() {
        b"txt" => counter_lines(&text()?, notes),
        b"json" => of(serde_json::from_str(&text()?)?)?,
        b"yaml" | b"yml" => of(serde_norway::from_str(&text()?)?)?,
        _ => bail!("its name must end in .txt, .json, .yaml or .yml"),
    };
    ensure!(!jobs.is_empty(), "it has no job, and no pmc: line with a counter");
    Ok(jobs)
}

fn counter_lines(text: &str, notes: &mut Vec<String>) -> Vec<Job> {
    let lines = text.lines().filter_map(|line| line.split('#').next()).map(str::trim);
    let job = |line: &str| {
        let Some((_, names)) = line.split_once(':').filter(|(key, _)| key.trim() == "pmc") else {
            notes.push(format!("only pmc: lines of an input file count, and not {line:?}"));
            return None;
        };
        let names: Vec<_> = names.split_whitespace().map(OsString::from).collect();
        let setting = |names| Setting { name: "pmc".into(), value: Value::Words(names) };
        (!names.is_empty()).then(|| Job { settings: vec![setting(names)], folder: "pmc_" })
    };
    lines.filter(|line| !line.is_empty()).filter_map(job).collect()
}

fn job(run: &Command, keys: Map<String, Json>) -> anyhow::Result<Job> {
    let mut settings = Vec::new();
    for (key, value) in keys.into_iter().filter(|(_, value)| !value.is_null()) {
        let name = key.replace('_', "-");
        let words =
            words(&value).with_context(|| format!("{key} must be a value or a list of values"));
        let is_on = words.as_deref().ok().and_then(|it| it.first().filter(|_| it.len() == 1));
        let is_on = is_on.and_then(|word| truth(word));
        let Some(option) =
            find(run, &name).filter(|it| it.get_id() != "input" && it.get_id() != "help")
        else {
            absent::find(&name).with_context(|| format!("{key} is no option"))?.check(is_on)?;
            continue;
        };
        let value = match words? {
            _ if is_switch(option) => {
                Value::Switch(is_on.with_context(|| format!("{key} is true or false"))?)
            }
            // rocprofv3 takes an empty text or list for none.
            words if words.iter().all(|word| word.is_empty()) => continue,
            words => Value::Words(words),
        };
        settings.push(Setting { name: long_name(option), value });
    }
    Ok(Job { settings, folder: "pass_" })
}

fn words(value: &Json) -> Option<Vec<OsString>> {
    let word = |value: &Json| match value {
        Json::String(text) => Some(text.into()),
        Json::Bool(_) | Json::Number(_) => Some(value.to_string().into()),
        Json::Null | Json::Array(_) | Json::Object(_) => None,
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(word).collect()
}
