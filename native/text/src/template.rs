//! A model's chat template, run as transformers runs it.

use crate::error::{Error, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde, Value as Jinja};
use minijinja::{Environment, ErrorKind};
use serde_json::Value;
use std::fmt::Write;

const NAME: &str = "chat_template";

/// A template comes with a model from anywhere. A long conversation takes a hundredth of this many steps.
const FUEL: u64 = 20_000_000;

/// Of a rendered conversation, which is more than any context holds.
const MOST_BYTES: usize = 64 << 20;

/// Renders a JSON object of variables. `now` is the local year, month, day, hour, minute and second.
pub(crate) fn render(source: &str, variables: &Value, now: [i64; 6]) -> Result<String> {
    let mut jinja = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    jinja.set_syntax(syntax.expect("the delimiters are the usual ones"));
    jinja.set_fuel(Some(FUEL));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_formatter(|output, _, value| Ok(output.write_str(&spelled(value))?));
    jinja.add_filter("string", |value: &Jinja| spelled(value));
    jinja.add_filter("tojson", to_json);
    jinja.add_test("iterable", |value: &Jinja| !value.is_none() && value.try_iter().is_ok());
    jinja.add_function("strftime_now", move |format: &str| dated(format, now));
    jinja.add_function("raise_exception", |reason: String| Err::<(), _>(failure(reason)));
    let mut text = Bounded(Vec::new());
    let rendered = jinja
        .template_from_named_str(NAME, &without_generation_tags(source))
        .and_then(|template| template.render_captured_to(Serde(variables), &mut text).map(drop));
    rendered.map_err(|error| Error::Input(format!("the chat template failed: {error}")))?;
    Ok(String::from_utf8_lossy(&text.0).into_owned())
}

fn failure(reason: String) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, reason)
}

struct Bounded(Vec<u8>);

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MOST_BYTES {
            return Err(std::io::Error::other(format!("its text passes {MOST_BYTES} bytes")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// They mark the assistant's tokens for training. Each becomes a tag that does nothing, and trims as it did.
fn without_generation_tags(source: &str) -> String {
    let replaced =
        |piece: &str| match piece.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+', ' '])) {
            Some("generation") => piece.replacen("generation", "if true", 1),
            Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
            _ => piece.into(),
        };
    source.split_inclusive("{%").map(replaced).collect()
}

/// As Python's `str`.
fn spelled(value: &Jinja) -> String {
    match value.as_str() {
        Some(text) => text.into(),
        None if value.is_undefined() => String::new(),
        None => {
            serde_json::to_value(value).map_or_else(|_| value.to_string(), |json| Style::PYTHON.text(&json))
        }
    }
}

/// As Python's `json.dumps`, with the options that transformers passes on.
fn to_json(value: &Jinja, options: Kwargs) -> Result<String, minijinja::Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|spaces| spaces.min(64));
    let separators = options.get::<Option<Vec<String>>>("separators")?;
    let style = Style {
        indent,
        separators: match separators.as_deref() {
            Some([item, key]) => [item, key],
            _ => [if indent.is_some() { "," } else { ", " }, ": "],
        },
        is_ascii: options.get::<Option<bool>>("ensure_ascii")? == Some(true),
        is_python: false,
    };
    let mut json = serde_json::to_value(value).map_err(|error| failure(error.to_string()))?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        json.sort_all_objects();
    }
    options.assert_all_used().map(|()| style.text(&json))
}

struct Style<'a> {
    indent: Option<usize>,
    /// After an item, and after a key.
    separators: [&'a str; 2],
    is_ascii: bool,
    is_python: bool,
}

impl Style<'_> {
    const PYTHON: Style<'static> =
        Style { indent: None, separators: [", ", ": "], is_ascii: false, is_python: true };

    fn text(&self, value: &Value) -> String {
        self.nested(value, 0)
    }

    fn nested(&self, value: &Value, depth: usize) -> String {
        let line = |depth: usize| {
            self.indent.map_or(String::new(), |spaces| format!("\n{}", " ".repeat(spaces * depth)))
        };
        let enclosed = |[open, close]: [char; 2], items: Vec<String>| match items.is_empty() {
            true => format!("{open}{close}"),
            false => {
                let between = format!("{}{}", self.separators[0], line(depth + 1));
                format!("{open}{}{}{}{close}", line(depth + 1), items.join(&between), line(depth))
            }
        };
        match value {
            Value::Array(items) => {
                enclosed(['[', ']'], items.iter().map(|item| self.nested(item, depth + 1)).collect())
            }
            Value::Object(entries) => {
                let entry = |(key, item): (&String, _)| {
                    [&self.quoted(key), self.separators[1], &self.nested(item, depth + 1)].concat()
                };
                enclosed(['{', '}'], entries.iter().map(entry).collect())
            }
            Value::String(text) => self.quoted(text),
            Value::Null if self.is_python => "None".into(),
            Value::Bool(flag) if self.is_python => if *flag { "True" } else { "False" }.into(),
            other => other.to_string(),
        }
    }

    fn quoted(&self, text: &str) -> String {
        let json = Value::from(text).to_string();
        if self.is_python && (!text.contains('\'') || text.contains('"')) {
            return format!("'{}'", json[1..json.len() - 1].replace("\\\"", "\"").replace('\'', "\\'"));
        }
        let escaped = |own: char| match own.is_ascii() || crate::chat::MARKS.contains(&own) {
            true => own.to_string(),
            false => own.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        };
        if self.is_ascii { json.chars().map(escaped).collect() } else { json }
    }
}

fn dated(
    format: &str,
    [year, month, day, hour, minute, second]: [i64; 6],
) -> Result<String, minijinja::Error> {
    const MONTHS: &str =
        "January February March April May June July August September October November December";
    let name = MONTHS.split(' ').nth((month - 1).clamp(0, 11) as usize).unwrap_or_default();
    let (mut text, mut rest) = (String::new(), format.chars());
    while let Some(own) = rest.next() {
        let _ = match (own == '%').then(|| rest.next()) {
            None => write!(text, "{own}"),
            Some(Some('Y')) => write!(text, "{year}"),
            Some(Some('B')) => write!(text, "{name}"),
            Some(Some('b')) => write!(text, "{}", &name[..3]),
            Some(Some('%')) => write!(text, "%"),
            Some(field) => match "mdHMS".chars().position(|known| Some(known) == field) {
                Some(at) => write!(text, "{:02}", [month, day, hour, minute, second][at]),
                None => return Err(failure(format!("strftime_now cannot format '{format}'"))),
            },
        };
    }
    Ok(text)
}
