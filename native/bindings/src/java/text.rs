//! Tokenizers. These are the natives of `NativeText`, which are bound when `Native` loads.

use super::codes::TOKEN_COLUMNS;
use super::convert::{FromJava, IntoJava, count, from_java, into_java, java_len};
use super::errors::jni_error;
use crate::registry::Handle;
use corten::files::Index;
use corten::{DType, Error, Result, Tensor, invalid};
use corten_cpu::threads;
use corten_text::{Constraint, Folder, Text, Token, Tokenizer, Vocabulary};
use jni::JNIEnv;
use jni::objects::{JByteArray, JObjectArray, JString};
use jni::sys::jobjectArray;
use parking_lot::Mutex;
use std::ops::Range;
use std::path::Path;

/// What splitting one unit of text costs, in the thread pool's measure of work.
const UNIT_WORK: usize = 1024;

/// A `String[]` or null, whose texts are read only as far as they are needed.
#[derive(Clone, Copy)]
struct Texts(jobjectArray);

from_java! {
    Texts: JObjectArray<'local>, "[Ljava/lang/String;", |_, raw| Ok(Texts(raw.into_raw()));
    Vec<Vec<u8>>: JObjectArray<'local>, "[[B", |env, raw| {
        (0..env.get_array_length(&raw).map_err(jni_error)?).map(|index| {
            env.with_local_frame(1, |env| {
                let bytes = JByteArray::from(env.get_object_array_element(&raw, index)?);
                env.convert_byte_array(bytes)
            }).map_err(jni_error)
        }).collect()
    };
}

into_java! {
    Vec<Vec<u8>>: JObjectArray<'local>, "[[B", |env, contents| {
        let all = env.new_object_array(java_len(contents.len())?, "[B", JByteArray::default()).map_err(jni_error)?;
        for (index, bytes) in (0..).zip(contents) {
            java_len(bytes.len())?;
            let own = env.byte_array_from_slice(&bytes).map_err(jni_error)?;
            env.set_object_array_element(&all, index, own).map_err(jni_error)?;
        }
        Ok(all)
    };
}

struct Part {
    units: Vec<u16>,
    omitted: usize,
}

impl Part {
    fn text(&self) -> Text<'_> {
        Text { units: &self.units, omitted: self.omitted }
    }
}

impl Texts {
    fn array<'local>(self) -> JObjectArray<'local> {
        // SAFETY: the reference is an argument of the running native, and nothing here deletes it.
        unsafe { JObjectArray::from_raw(self.0) }
    }

    /// Copies the part of a text that `choose` picks from its length.
    fn read(self, env: &mut JNIEnv, index: i32, choose: impl Fn(usize) -> Range<usize>) -> Result<Part> {
        let text = JString::from(env.get_object_array_element(self.array(), index).map_err(jni_error)?);
        corten::ensure!(!text.is_null(), "tokenize", "the text at index {index} is null");
        let (raw, string) = (env.get_raw(), text.as_raw());
        // SAFETY: both pointers are live for this call, and every JVM has this function.
        let len = unsafe { (**raw).GetStringLength.unwrap_unchecked()(raw, string) } as usize;
        let part = choose(len);
        assert!(part.start <= part.end && part.end <= len);
        let mut units = vec![0; part.len()];
        // SAFETY: as above, and the part lies in the text and fills the buffer exactly.
        unsafe {
            let read = (**raw).GetStringRegion.unwrap_unchecked();
            read(raw, string, part.start as i32, part.len() as i32, units.as_mut_ptr());
        }
        env.delete_local_ref(text).map_err(jni_error)?;
        Ok(Part { omitted: len - part.len(), units })
    }
}

/// A text or a pair, and then its tokens.
struct Job {
    first: Part,
    second: Option<Part>,
    tokens: corten_text::Result<Option<Vec<Token>>>,
}

impl Job {
    fn read(
        env: &mut JNIEnv,
        texts: [Texts; 2],
        index: i32,
        choose: impl Fn(usize) -> Range<usize>,
    ) -> Result<Job> {
        let first = texts[0].read(env, index, &choose)?;
        let second = (!texts[1].0.is_null()).then(|| texts[1].read(env, index, &choose)).transpose()?;
        Ok(Job { first, second, tokens: Ok(None) })
    }

    fn len(&self) -> usize {
        self.first.units.len() + self.second.as_ref().map_or(0, |part| part.units.len())
    }

    fn run(&mut self, tokenizer: &Tokenizer, limit: usize) {
        self.tokens = tokenizer.encode(self.first.text(), self.second.as_ref().map(Part::text), limit);
    }
}

fn encode_all(
    env: &mut JNIEnv,
    tokenizer: &Tokenizer,
    texts: [Texts; 2],
    limit: usize,
) -> Result<Vec<Vec<Token>>> {
    let indices = 0..env.get_array_length(&texts[0].array()).map_err(jni_error)?;
    let likely = |index| Job::read(env, texts, index, |len| tokenizer.likely_part(len, limit));
    let mut jobs = indices.map(likely).collect::<Result<Vec<_>>>()?;
    let work = jobs.iter().map(Job::len).sum::<usize>().saturating_mul(UNIT_WORK);
    threads::each(&mut jobs, work, |job| job.run(tokenizer, limit));
    let finish = |(mut job, index): (Job, i32)| {
        if matches!(job.tokens, Ok(None)) {
            job = Job::read(env, texts, index, |len| 0..len)?;
            job.run(tokenizer, limit);
        }
        Ok(job.tokens.map_err(refusal)?.unwrap_or_default())
    };
    jobs.into_iter().zip(0..).map(finish).collect()
}

fn packed(rows: &[Vec<Token>]) -> Result<Vec<i64>> {
    let columns: [fn(&Token) -> i64; TOKEN_COLUMNS] = [
        |token| token.id.into(),
        |token| token.type_id.into(),
        |token| token.text.map_or(-1, |text| text as i64),
        |token| token.span.start as i64,
        |token| token.span.end as i64,
    ];
    let mut values =
        Vec::with_capacity(java_len(rows.iter().map(|row| 1 + columns.len() * row.len()).sum())? as usize);
    for row in rows {
        values.push(row.len() as i64);
        values.extend(columns.iter().flat_map(|column| row.iter().map(column)));
    }
    Ok(values)
}

fn refusal(error: corten_text::Error) -> Error {
    match error {
        corten_text::Error::Damaged { file, reason } => Error::File { path: file.into(), reason },
        other => invalid!("tokenizer", "{other}"),
    }
}

fn refused_in_chat(error: corten_text::Error) -> Error {
    invalid!("chat", "{error}")
}

/// Templates and schemas recurse, further than the stack of a Java thread may reach.
fn on_a_large_stack<T: Send>(work: impl FnOnce() -> corten_text::Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let started = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work);
        let thread = started.map_err(|error| Error::Internal(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(refused_in_chat)
    })
}

fn token_id(id: i64) -> Result<u32> {
    u32::try_from(id).map_err(|_| invalid!("decode", "{id} is not a token's id"))
}

natives! {
    /// A damaged file is an `EngineException`, and a lacking feature an `IllegalArgumentException`.
    fn newTokenizer(names: Vec<String>, contents: Vec<Vec<u8>>, overrides: String, lowercases: bool) -> Handle {
        let folder = Folder(names.into_iter().zip(contents).collect());
        let tokenizer = Tokenizer::new(&folder, &overrides, lowercases).map_err(refusal)?;
        // Parsing a vocabulary takes several times the room that it keeps.
        corten_cpu::memory::release_freed_heap();
        Handle::of_object(tokenizer)
    }

    /// Returns `tokenizer.json`, its settings and those of generation. Errors are as those of `newTokenizer`.
    fn filesOfGguf(path: String) -> Vec<Vec<u8>> {
        let files = corten_text::files_of_gguf(&Index::of(Path::new(&path))?.settings).map_err(refusal)?;
        corten_cpu::memory::release_freed_heap();
        Ok(files.into())
    }

    /// Returns one row of tokens after another: see `TOKEN_COLUMNS`. The second texts may be null.
    fn encode[env](tokenizer: Handle, firsts: Texts, seconds: Texts, limit: i64) -> Vec<i64> {
        packed(&encode_all(env, &*tokenizer.object()?, [firsts, seconds], count("tokenize", limit)?)?)
    }

    /// The pair is a question and its context.
    fn encodeWindows[env](tokenizer: Handle, pair: Texts, limit: i64, overlap: i64) -> Vec<i64> {
        let (question, context) = (pair.read(env, 0, |len| 0..len)?, pair.read(env, 1, |len| 0..len)?);
        let (limit, overlap) = (count("tokenize", limit)?, count("tokenize", overlap)?);
        packed(&tokenizer.object::<Tokenizer>()?.encode_windows(&question.units, &context.units, limit, overlap).map_err(refusal)?)
    }

    /// `now` is the local time, from the year down to the second. Past the limit, the result may be only -1.
    fn encodeChat(tokenizer: Handle, template: String, variables: String, now: Vec<i64>, limit: i64) -> Vec<i64> {
        let now = now.try_into().map_err(|_| invalid!("chat", "a time has six fields"))?;
        let (tokenizer, limit) = (tokenizer.object::<Tokenizer>()?, count("chat", limit)?);
        let ids = on_a_large_stack(|| tokenizer.encode_chat(&template, &variables, now, limit))?;
        Ok(ids.map_or(vec![-1], |ids| ids.into_iter().map(i64::from).collect()))
    }

    fn newVocabulary(tokenizer: Handle, size: i64, end: i64) -> Handle {
        Handle::of_object(Vocabulary::new(&*tokenizer.object()?, count("chat", size)?, end as u32).map_err(refused_in_chat)?)
    }

    fn newConstraint(vocabulary: Handle, schema: String) -> Handle {
        let vocabulary = vocabulary.object::<Vocabulary>()?;
        Handle::of_object(Mutex::new(on_a_large_stack(|| vocabulary.constrain(&schema))?))
    }

    /// Returns booleans of (1, size) on the CPU.
    fn allowedTokens(constraint: Handle, size: i64) -> Tensor {
        let words = constraint.object::<Mutex<Constraint>>()?.lock().allowed().map_err(refused_in_chat)?;
        Tensor::from_bytes_with(DType::Bool, &[1, count("chat", size)?], |flags| {
            flags.iter_mut().enumerate().for_each(|(at, flag)| *flag = words.get(at / 32).map_or(0, |word| (word >> (at % 32)) as u8 & 1));
            Ok(())
        })
    }

    fn acceptToken(constraint: Handle, token: i64) -> () {
        constraint.object::<Mutex<Constraint>>()?.lock().accept(token_id(token)?).map_err(refused_in_chat)
    }

    fn decode(tokenizer: Handle, ids: Vec<i64>, skips_special: bool) -> String {
        let ids = ids.into_iter().map(token_id).collect::<Result<Vec<_>>>()?;
        tokenizer.object::<Tokenizer>()?.decode(&ids, skips_special).map_err(refusal)
    }

    fn piece(tokenizer: Handle, id: i64) -> String { Ok(tokenizer.object::<Tokenizer>()?.piece(token_id(id)?).unwrap_or_default()) }
    fn join(tokenizer: Handle, pieces: Vec<String>) -> String { tokenizer.object::<Tokenizer>()?.join(pieces).map_err(refusal) }
    fn marksInnerPieces(tokenizer: Handle) -> bool { Ok(tokenizer.object::<Tokenizer>()?.marks_inner_pieces()) }
    fn padsStarts(tokenizer: Handle) -> bool { Ok(tokenizer.object::<Tokenizer>()?.pads_starts()) }

    /// Returns -1 if no token has the role.
    fn specialId(tokenizer: Handle, role: String) -> i64 { Ok(tokenizer.object::<Tokenizer>()?.special_id(&role).map_or(-1, i64::from)) }
    fn describe(tokenizer: Handle) -> String { tokenizer.object::<Tokenizer>()?.describe().map_err(refusal) }
}
