//! Operators on strings.

use super::*;
use crate::{Element, Text};
use corten::{Bool, DType, Kind};
use regex::{Regex, RegexBuilder};
use std::collections::HashSet;

/// The first two inputs, broadcast against each other.
fn paired(c: &Call) -> Result<[Text; 2]> {
    let both = [c.value(0).text()?, c.value(1).text()?];
    let wide = ops::broadcast_arrays(crate::OP, &both.map(|own| own.positions.clone()))?;
    Ok([0, 1].map(|at| Text { positions: wide[at].clone(), words: both[at].words.clone() }))
}

pub(super) fn equal(c: &Call) -> Result<Tensor> {
    let both = paired(c)?;
    let (left, right) = (both[0].strings()?, both[1].strings()?);
    Tensor::from_fn(both[0].positions.shape(), |at| Bool::from(left[at] == right[at]))
}

fn parsed<T: std::str::FromStr + corten::Element>(text: &Text) -> Result<Tensor> {
    let number = |word: &str| word.trim().parse::<T>().map_err(|_| bad!("'{word}' is no {}", T::DTYPE));
    Tensor::from_slice(
        &text.strings()?.into_iter().map(number).collect::<Result<Vec<_>>>()?,
        text.positions.shape(),
    )
}

/// Eight digits, as C's `%.8g` gives them.
fn spelled(number: f64) -> String {
    if !number.is_finite() {
        return if number.is_nan() {
            "NaN"
        } else if number > 0.0 {
            "INF"
        } else {
            "-INF"
        }
        .into();
    }
    let scientific = format!("{number:.7e}");
    match scientific.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>().unwrap_or(0))) {
        Some((digits, power)) if !(-4..8).contains(&power) => {
            format!("{}e{power:+03}", digits.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => scientific.parse().unwrap_or(number).to_string(),
    }
}

/// A cast from strings or to them.
pub(super) fn converted(value: &Value, to: Element) -> Result<Value> {
    match (value, to) {
        (Value::Text(_), Element::Text) => Ok(value.clone()),
        (Value::Text(text), Element::Number(dtype)) => {
            let read = if dtype == DType::U64 {
                parsed::<u64>
            } else if dtype.is_inexact() {
                parsed::<f64>
            } else {
                parsed::<i64>
            };
            Ok(ops::cast(&read(text)?, dtype)?.into())
        }
        _ => {
            let x = value.tensor()?;
            let words = match x.dtype() {
                DType::U64 => x.to_vec::<u64>()?.iter().map(u64::to_string).collect(),
                dtype if dtype.kind() <= Kind::Integer => {
                    x.to_vec::<i64>()?.iter().map(i64::to_string).collect()
                }
                _ => x.to_vec::<f64>()?.into_iter().map(spelled).collect(),
            };
            Value::of_strings(words, x.shape())
        }
    }
}

/// Appends an axis that holds each element's pieces.
fn padded(text: &Text, rows: &[Vec<&str>], filler: &str) -> Result<Value> {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let (mut words, mut positions) = (vec![filler.to_string()], table(&[rows.len(), width], 0)?);
    for (row, pieces) in rows.iter().enumerate() {
        for (column, &piece) in pieces.iter().enumerate() {
            positions[row * width + column] = words.len() as i64;
            words.push(piece.into());
        }
    }
    Ok(Value::Text(Text {
        positions: Tensor::from_slice(&positions, &[text.positions.shape(), &[width]].concat())?,
        words: Arc::new(words),
    }))
}

fn split<'a>(word: &'a str, delimiter: &str, most: usize) -> Vec<&'a str> {
    if !delimiter.is_empty() {
        return word.splitn(most.saturating_add(1), delimiter).collect();
    }
    let (mut pieces, mut rest) = (Vec::new(), word.trim_start());
    while let Some((piece, later)) = rest.split_once(char::is_whitespace).filter(|_| pieces.len() < most) {
        pieces.push(piece);
        rest = later.trim_start();
    }
    pieces.extend(Some(rest).filter(|rest| !rest.is_empty()));
    pieces
}

/// The format's patterns are RE2's, whose classes such as `\w` hold ASCII alone.
fn pattern(given: &str) -> Result<Regex> {
    let mut is_escaped = false;
    let respelled = |letter: char| {
        let was_escaped = is_escaped;
        is_escaped = letter == '\\' && !was_escaped;
        let class = |name: &str| format!("[[:{}{name}:]]", if letter.is_uppercase() { "^" } else { "" });
        match letter {
            _ if !was_escaped => {
                if is_escaped {
                    String::new()
                } else {
                    letter.into()
                }
            }
            'w' | 'W' => class("word"),
            'd' | 'D' => class("digit"),
            's' | 'S' => class("space"),
            'b' | 'B' => format!("(?-u:\\{letter})"),
            _ => format!("\\{letter}"),
        }
    };
    let built =
        RegexBuilder::new(&given.chars().map(respelled).collect::<String>()).size_limit(1 << 21).build();
    built.map_err(|error| bad!("the pattern {given} is not supported: {error}"))
}

fn tokenizer(b: &Build) -> Result<Kernel> {
    let (is_marked, filler, shortest) =
        (b.flag("mark"), b.text("pad_value").unwrap_or_default(), b.int("mincharnum", 1).max(1) as usize);
    let token = b.text("tokenexp").filter(|own| !own.is_empty());
    let separators = b.texts("separators").unwrap_or_default();
    let token =
        token.or((separators == [""]).then(|| "(?s:.)".into())).map(|own| pattern(&own)).transpose()?;
    let separators = separators.iter().map(|own| pattern(own)).collect::<Result<Vec<_>>>()?;
    Ok(valued(move |c| {
        let text = c.value(0).text()?;
        let pieces = |word| {
            let mut pieces: Vec<&str> = match &token {
                Some(token) => token.find_iter(word).map(|found| found.as_str()).collect(),
                None => separators.iter().fold(vec![word], |all, own| {
                    all.into_iter().flat_map(|piece| own.split(piece)).collect()
                }),
            };
            pieces.retain(|piece| piece.chars().count() >= shortest);
            if is_marked { [vec!["\u{2}"], pieces, vec!["\u{3}"]].concat() } else { pieces }
        };
        padded(text, &text.strings()?.into_iter().map(pieces).collect::<Vec<_>>(), &filler)
    }))
}

fn normalizer(b: &Build) -> Result<Kernel> {
    let locale = b.text("locale").unwrap_or_default();
    need!(
        !["tr", "az", "lt"].iter().any(|own| locale.starts_with(own)),
        "the case rules of the locale {locale} are not supported"
    );
    // Letter by letter, as in C: a word keeps its length.
    let lower: fn(&str) -> String =
        |word| word.chars().filter_map(|letter| letter.to_lowercase().next()).collect();
    let upper: fn(&str) -> String = |word| {
        word.chars()
            .flat_map(|own| if own.to_uppercase().len() == 1 { own.to_uppercase().next() } else { Some(own) })
            .collect()
    };
    let change = b.choice(
        "case_change_action",
        &[("NONE", str::to_string as fn(&str) -> String), ("LOWER", lower), ("UPPER", upper)],
    )?;
    let key = if b.flag("is_case_sensitive") { str::to_string } else { lower };
    let stops: HashSet<String> = b.texts("stopwords").iter().flatten().map(|word| key(word)).collect();
    Ok(valued(move |c| {
        let text = c.value(0).text()?;
        need!(matches!(text.positions.shape(), [_] | [1, _]), "needs one row of strings, not {}", c.value(0));
        let mut kept: Vec<String> = text
            .strings()?
            .into_iter()
            .filter(|word| stops.is_empty() || !stops.contains(&key(word)))
            .map(change)
            .collect();
        kept.resize(kept.len().max(1), String::new());
        let shape = [1, kept.len()];
        Value::of_strings(kept, &shape[2 - text.positions.rank()..])
    }))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "StringConcat" => valued(|c| {
            let [left, right] = paired(c)?;
            Value::of_strings(
                left.strings()?.iter().zip(right.strings()?).map(|(a, b)| [a, b].concat()).collect(),
                left.positions.shape(),
            )
        }),
        "StringSplit" => {
            let (delimiter, most) = (
                b.text("delimiter").unwrap_or_default(),
                usize::try_from(b.int("maxsplit", -1)).unwrap_or(usize::MAX),
            );
            general(move |c| {
                let text = c.value(0).text()?;
                let rows: Vec<_> =
                    text.strings()?.into_iter().map(|word| split(word, &delimiter, most)).collect();
                Ok(vec![
                    padded(text, &rows, "")?,
                    Tensor::from_fn(text.positions.shape(), |at| rows[at].len() as i64)?.into(),
                ])
            })
        }
        "RegexFullMatch" => {
            let whole = pattern(&format!("^(?:{})$", b.needed("pattern", Build::text)?))?;
            one(move |c| {
                let text = c.value(0).text()?;
                let words = text.strings()?;
                Tensor::from_fn(text.positions.shape(), |at| Bool::from(whole.is_match(words[at])))
            })
        }
        "StringNormalizer" => normalizer(b)?,
        "com.microsoft.Tokenizer" => tokenizer(b)?,
        _ => return Ok(None),
    }))
}
