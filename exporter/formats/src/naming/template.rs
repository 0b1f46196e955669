//! rocprofv3's placeholders in the names of outputs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, io};

use procfs::process::Stat;
use rocspan_collector::identity;
use rocspan_collector::record::Process;

use crate::output_file::{named, numbered};

const SHORTHANDS: [(&str, &str); 5] =
    [("%h", "hostname"), ("%p", "pid"), ("%j", "job"), ("%r", "rank"), ("%s", "size")];
const VARIABLES: [(&str, &str); 5] =
    [("%env{", "}%"), ("%ENV{", "}%"), ("$env{", "}"), ("$ENV{", "}"), ("%q{", "}")];

/// A path with placeholders.
///
/// ```
/// use rocspan_formats::naming::Template;
/// use rocspan_collector::record::Process;
///
/// let template = Template::new("out/%tag%-%pid%".as_ref(), &["./train".into()]);
/// let process = Process { pid: 7, ..Process::default() };
/// assert_eq!(template.fill(&process).to_str(), Some("out/train-7"));
/// ```
#[derive(Clone, Debug)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Fixed(Vec<u8>),
    /// With what stands in where the process does not say.
    OfProcess(fn(&Process) -> Option<String>, Option<String>),
    /// With that of this process.
    Rank(Option<u32>),
    /// Numbers all that stands before it, if that name is taken.
    FirstFree(FreeNames),
}

#[derive(Clone, Debug)]
struct FreeNames {
    is_taken: fn(&Path) -> bool,
    /// Clones share it, so that one output's files do not drive another to the next number.
    chosen: Arc<Mutex<BTreeMap<PathBuf, PathBuf>>>,
}

impl FreeNames {
    fn of(&self, name: PathBuf) -> PathBuf {
        let mut chosen = self.chosen.lock().unwrap_or_else(PoisonError::into_inner);
        let free = chosen.entry(name).or_insert_with_key(|name| {
            let mut names = (1..u32::MAX).map(|number| numbered(name, number));
            names.find(|name| !(self.is_taken)(name)).unwrap_or_default()
        });
        free.clone()
    }
}

impl Template {
    /// `command` is what `%argv%` and its like are made of; the program's name alone will do.
    pub fn new(path: &Path, command: &[OsString]) -> Self {
        let command: Vec<_> = command.iter().map(|word| word.to_string_lossy().into()).collect();
        let (mut rest, mut parts) = (path.as_os_str().as_bytes(), Vec::new());
        while let Some(&byte) = rest.first() {
            let text = rest.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            let (part, len) = placeholder(text, &command).unwrap_or((Part::Fixed(vec![byte]), 1));
            parts.push(part);
            rest = &rest[len..];
        }
        Self(parts)
    }

    /// One that gives `name-2`, `name-3` and so on for a name that was taken when it first came up.
    pub fn first_free(mut self, is_taken: fn(&Path) -> bool) -> Self {
        self.0.push(Part::FirstFree(FreeNames { is_taken, chosen: Arc::default() }));
        self
    }

    /// One with `text` at its end.
    pub fn followed_by(mut self, text: &str) -> Self {
        self.0.push(Part::Fixed(text.into()));
        self
    }

    /// The path, if it is the same for every process.
    pub fn fixed(&self) -> Option<PathBuf> {
        let is_fixed = self.0.iter().all(|part| matches!(part, Part::Fixed(_)));
        is_fixed.then(|| self.fill(&Process::default()))
    }

    /// Whether it has `%rank%`, and only the traced processes can say what that is.
    pub fn needs_rank(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Rank(None)))
    }

    /// The path for one process.
    pub fn fill(&self, process: &Process) -> PathBuf {
        let mut path = OsString::new();
        for part in &self.0 {
            match part {
                Part::Fixed(bytes) => path.push(OsStr::from_bytes(bytes)),
                Part::OfProcess(fact, otherwise) => {
                    let fact = fact(process).or_else(|| otherwise.clone());
                    path.push(one_name(&fact.unwrap_or_else(|| process.pid.to_string())));
                }
                Part::Rank(own) => path.push(match (process.job.rank.or(*own), process.pid) {
                    (Some(rank), _) => rank.to_string(),
                    (None, 0) => "unknown".into(),
                    (None, pid) => format!("pid{pid}"),
                }),
                Part::FirstFree(names) => path = names.of(path.into()).into(),
            }
        }
        path.into()
    }

    /// A file without a name in the nearest folder that exists, which shows that it is writable.
    pub fn scratch_file(&self) -> io::Result<File> {
        let path = self.fill(&Process::default());
        let mut folders = path.ancestors().skip(1);
        let folder = folders.find(|folder| folder.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(folder).map_err(|error| named(folder, error))
    }
}

/// The placeholder that `text` starts with, and its length.
fn placeholder(text: &str, command: &[String]) -> Option<(Part, usize)> {
    let between = |(open, close): (&str, &str)| {
        let (name, _) = text.strip_prefix(open)?.split_once(close)?;
        Some((name, open.len() + name.len() + close.len()))
    };
    if let Some((name, len)) = VARIABLES.into_iter().find_map(between) {
        return Some((fixed(&variable(name).unwrap_or_default()), len));
    }
    let named = [("%", "%"), ("{", "}")].into_iter().filter_map(between);
    let short = SHORTHANDS.into_iter().filter(|(short, _)| text.starts_with(short));
    let mut keys = named.chain(short.map(|(short, key)| (key, short.len())));
    keys.find_map(|(key, len)| Some((meaning(key, command)?, len)))
}

fn meaning(key: &str, command: &[String]) -> Option<Part> {
    fn text(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    let own = identity::job(variable);
    let program = command.first().and_then(|program| program.rsplit('/').next()).unwrap_or("");
    let words = |from| command.iter().skip(from).map(|word| one_name(word)).collect::<Vec<_>>();
    let now = |format| jiff::Zoned::now().strftime(format).to_string();
    Some(match key {
        "pid" => Part::OfProcess(|process| Some(process.pid.to_string()), None),
        "hostname" => {
            let here = identity::host_name().unwrap_or_default();
            Part::OfProcess(|it| it.host.as_deref().map(Into::into), Some(here))
        }
        "tag" => Part::OfProcess(|it| it.name.as_deref().map(Into::into), Some(program.into())),
        "rank" => Part::Rank(own.rank),
        "nid" => Part::OfProcess(|it| text(it.job.rank), text(own.rank)),
        "size" => Part::OfProcess(|it| text(it.job.world_size), text(own.world_size.or(Some(1)))),
        "job" => Part::OfProcess(
            |it| text(it.job.job_id.as_ref()),
            text(own.job_id.or(Some("0".into()))),
        ),
        "ppid" => own_status(|status| status.ppid),
        "pgid" => own_status(|status| status.pgrp),
        "psid" => own_status(|status| status.session),
        "psize" => fixed(&sibling_count().unwrap_or(0).to_string()),
        "cwd" => Part::Fixed(env::current_dir().unwrap_or(".".into()).into_os_string().into_vec()),
        "launch_date" => fixed(&now("%F")),
        "launch_time" => fixed(&now("%F_%H.%M")),
        "argv" => fixed(&words(0).join("_")),
        "args" => fixed(&words(1).join("_")),
        "argt" => fixed(&format!("{program}{}", words(1).join("_"))),
        _ => {
            fixed(command.get(key.strip_prefix("arg")?.parse::<usize>().ok()?).map_or("", |it| it))
        }
    })
}

fn fixed(value: &str) -> Part {
    Part::Fixed(one_name(value).into_bytes())
}

/// A value may come from a recording, and must not lead to another folder or hide the file.
fn one_name(value: &str) -> String {
    value.trim_start_matches(['.', '/', ' ']).replace(|c: char| c == '/' || c.is_control(), "_")
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).as_deref().map(OsStr::to_string_lossy).map(Into::into)
}

/// rocprofv3 becomes the program, so its placeholders for the program's relatives mean rocspan's.
fn own_status(field: fn(Stat) -> i32) -> Part {
    fixed(&procfs::process::Process::myself().and_then(|it| it.stat()).map_or(0, field).to_string())
}

fn sibling_count() -> procfs::ProcResult<usize> {
    let parent = procfs::process::Process::new(std::os::unix::process::parent_id().cast_signed())?;
    Ok(parent.task_main_thread()?.children()?.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(template: &str, process: &Process) -> String {
        let command = ["/opt/app/train".into(), "./a/b".into(), "7".into()];
        Template::new(template.as_ref(), &command).fill(process).display().to_string()
    }

    #[test]
    fn every_spelling_is_filled_in_and_other_text_stays() {
        let job = rocspan_collector::record::JobIdentity {
            rank: Some(3),
            world_size: Some(8),
            ..Default::default()
        };
        let process = Process { pid: 41, host: Some("n1".into()), job, ..Default::default() };
        assert_eq!(fill("%hostname%/%pid%_{rank}of%size%", &process), "n1/41_3of8");
        assert_eq!(fill("%h-%p-%r-%nid%-%tag%", &process), "n1-41-3-3-train");
        assert_eq!(fill("%argt% %args% %arg2%%arg9%", &process), "traina_b_7 a_b_7 7");
        assert_eq!(
            fill("%env{CARGO_PKG_NAME}%.%q{NOT_SET_ANYWHERE}", &process),
            "rocspan-formats."
        );
        assert_eq!(fill("100% {é} %unknown%", &process), "100% {é} %unknown%");
    }

    #[test]
    fn a_recording_cannot_choose_the_folder() {
        let (host, name) = (Some("../../etc".into()), Some("/a/%pid%".into()));
        let process = Process { host, name, ..Process::default() };
        assert_eq!(fill("out/%hostname%/%tag%", &process), "out/etc/a_%pid%");
    }
}
