//! Tokenizers that give the ids of Hugging Face transformers, from the files of a model's folder, with chat
//! templates and JSON schemas.
//!
//! Text comes and offsets go in UTF-16, as the JVM holds them. Nothing here knows of tensors.
#![forbid(unsafe_code)]

mod added;
mod ascii;
mod chat;
mod classes;
mod error;
mod folder;
mod gguf;
mod kept;
mod limits;
mod model;
mod pairs;
mod pieces;
mod pipeline;
mod schema;
mod tables;
mod template;
mod tokenizer;

pub use error::{Error, Result};
pub use folder::Folder;
pub use gguf::files_of_gguf;
pub use kept::Text;
pub use schema::{Constraint, Vocabulary};
pub use tokenizer::{Token, Tokenizer};
