//! One program for all the tests, since each takes seconds to link.

mod ascii;
mod cutting;
mod gguf;
mod pairs;
