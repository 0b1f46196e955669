//! Reads the words of `rocspan run` as rocprofv3 would, and spells them for clap.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::Context;
use clap::{Arg, ArgAction, Command};

use super::absent;

#[derive(Clone, Default)]
pub struct Line {
    pub settings: Vec<Setting>,
    /// The command, or all from the first word that is left for clap to find fault with.
    rest: Vec<OsString>,
}

/// An option, by its long name.
#[derive(Clone, PartialEq)]
pub struct Setting {
    pub name: String,
    pub value: Value,
}

#[derive(Clone, PartialEq)]
pub enum Value {
    Switch(bool),
    Words(Vec<OsString>),
}

impl Setting {
    pub fn is_on(&self) -> bool {
        self.value != Value::Switch(false)
    }

    /// Whether it chooses a kind of record.
    pub fn is_kind(&self) -> bool {
        self.name.ends_with("-trace") && matches!(self.value, Value::Switch(_))
    }

    fn words(&self) -> &[OsString] {
        match &self.value {
            Value::Switch(_) => &[],
            Value::Words(words) => words,
        }
    }
}

/// The option with this long name or alias, or with this letter.
pub fn find<'a>(run: &'a Command, name: &str) -> Option<&'a Arg> {
    run.get_arguments().find(|option| {
        let mut names = option.get_all_aliases().into_iter().flatten().chain(option.get_long());
        names.any(|known| known == name)
            || name.parse().is_ok_and(|it| option.get_short() == Some(it))
    })
}

pub fn is_switch(option: &Arg) -> bool {
    matches!(option.get_action(), ArgAction::SetTrue)
}

/// rocprofv3's words for on and off.
pub fn truth(word: &OsStr) -> Option<bool> {
    match &*word.to_str()?.to_ascii_lowercase() {
        "y" | "yes" | "t" | "true" | "on" | "1" => Some(true),
        "n" | "no" | "f" | "false" | "off" | "0" => Some(false),
        _ => None,
    }
}

impl Line {
    pub fn read(run: &Command, words: &[OsString]) -> anyhow::Result<Self> {
        // An attachment has no command, so a last `true` is a value there.
        match Self::up_to_command(run, &[words, &["--".into()]].concat()) {
            Ok(line) if line.has("attach") && line.rest.len() == 1 => Ok(line),
            _ => Self::up_to_command(run, words),
        }
    }

    fn up_to_command(run: &Command, mut words: &[OsString]) -> anyhow::Result<Self> {
        let mut line = Self::default();
        while let Some((word, mut after)) = words.split_first().filter(|(it, _)| is_option(it)) {
            let Some(settings) = read_word(run, word.as_bytes(), &mut after)? else { break };
            line.settings.extend(settings);
            words = after;
        }
        if words.first().is_some_and(|word| !word.as_bytes().starts_with(b"-")) {
            line.rest.push("--".into());
        }
        line.rest.extend_from_slice(words);
        Ok(line)
    }

    /// Whether the option is given, and not switched off.
    pub fn has(&self, name: &str) -> bool {
        self.settings.iter().rfind(|it| it.name == name).is_some_and(Setting::is_on)
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &OsString> {
        self.settings.iter().filter(move |it| it.name == name).flat_map(Setting::words)
    }

    /// Removes an option, unless it lacks its value.
    pub fn take(&mut self, name: &str) -> Vec<OsString> {
        let values = self.values(name).cloned().collect();
        self.settings.retain(|it| it.name != name || it.words().is_empty());
        values
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.settings.push(Setting { name: name.into(), value: Value::Words(vec![value.into()]) });
    }

    pub fn switch(&mut self, name: &str, is_on: bool) {
        self.settings.push(Setting { name: name.into(), value: Value::Switch(is_on) });
    }

    pub fn into_words(self) -> Vec<OsString> {
        let mut words = Vec::new();
        for (index, setting @ Setting { name, value }) in self.settings.iter().enumerate() {
            let is_last = || self.settings[index + 1..].iter().all(|later| later.name != *name);
            match value {
                Value::Switch(_) if !is_last() => {}
                Value::Switch(false) if setting.is_kind() => {
                    words.push(format!("--switched-off={name}").into());
                }
                Value::Switch(false) => {}
                Value::Words(values) if !values.is_empty() => {
                    words.extend(values.iter().map(|value| {
                        OsString::from_iter([format!("--{name}=").as_ref(), value.as_os_str()])
                    }))
                }
                Value::Switch(true) | Value::Words(_) => words.push(format!("--{name}").into()),
            }
        }
        [words, self.rest].concat()
    }
}

fn is_option(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"-") && word != "-" && word != "--"
}

/// Reads `--name`, `--name=value` or `-abc`, and takes the values that follow. `None` if it is no
/// option of rocspan's or rocprofv3's.
fn read_word(
    run: &Command,
    word: &[u8],
    after: &mut &[OsString],
) -> anyhow::Result<Option<Vec<Setting>>> {
    let mut settings = Vec::new();
    let (name, attached) = if let Some(long) = word.strip_prefix(b"--") {
        let mut parts = long.splitn(2, |byte| *byte == b'=');
        (parts.next().filter(|name| name.len() > 1).unwrap_or_default(), parts.next())
    } else {
        let mut letters = &word[1..];
        while let [letter, next, ..] = *letters
            && let Some(option) = find(run, &char::from(letter).to_string())
            && is_switch(option)
            && next != b'='
        {
            settings.push(Setting { name: long_name(option), value: Value::Switch(true) });
            letters = &letters[1..];
        }
        let (letter, rest) = letters.split_at(1);
        (letter, rest.strip_prefix(b"=").or((!rest.is_empty()).then_some(rest)))
    };
    let (name, attached) = (String::from_utf8_lossy(name), attached.map(OsStr::from_bytes));
    let Some(option) = find(run, &name) else {
        let Some(absent) = absent::find(&name) else { return Ok(None) };
        absent.check(switch_value(&name, attached, after).ok())?;
        return Ok(Some(settings));
    };
    let name = long_name(option);
    let value = match attached {
        _ if is_switch(option) => Value::Switch(switch_value(&name, attached, after)?),
        Some(value) => Value::Words(vec![value.into()]),
        None => Value::Words(take_values(option, after)),
    };
    settings.push(Setting { name, value });
    Ok(Some(settings))
}

pub fn long_name(option: &Arg) -> String {
    option.get_long().unwrap_or_default().into()
}

fn take_values(option: &Arg, after: &mut &[OsString]) -> Vec<OsString> {
    let is_list = option.get_id() == "att_library_path" && after.iter().any(|word| word == "--");
    let most =
        if is_list { usize::MAX } else { option.get_num_args().map_or(0, |it| it.max_values()) };
    let values = after.iter().take(most).take_while(|word| !is_option(word) && *word != "--");
    let values: Vec<_> = values.cloned().collect();
    *after = &after[values.len()..];
    values
}

fn switch_value(
    name: &str,
    attached: Option<&OsStr>,
    after: &mut &[OsString],
) -> anyhow::Result<bool> {
    if let Some(word) = attached {
        return truth(word).with_context(|| format!("--{name} is true or false, and not {word:?}"));
    }
    let [word, later @ ..] = *after else { return Ok(true) };
    let Some(is_on) = truth(word) else { return Ok(true) };
    // Without `--`, the word may be the command. `true` and `false` are no use with arguments.
    let is_program =
        which::which(word).is_ok() && (later.is_empty() || word != "true" && word != "false");
    if is_program && later.iter().all(|word| word != "--") {
        return Ok(true);
    }
    *after = later;
    Ok(is_on)
}
