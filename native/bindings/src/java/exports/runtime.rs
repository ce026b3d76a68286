//! Settings and statistics.

use corten::profile;
use corten::runtime::{self, Isa};

natives! {
    fn version() -> String { Ok(env!("CARGO_PKG_VERSION").into()) }
    fn threads() -> i32 { Ok(runtime::threads() as i32) }
    fn setThreads(count: i32) -> () { runtime::set_threads(count.into()) }
    fn instructionSet() -> String { Ok(Isa::current().name().into()) }
    fn instructionSets() -> Vec<String> { Ok(Isa::supported().iter().map(|isa| isa.name().into()).collect()) }
    fn setInstructionSet(name: String) -> () { Isa::force(&name) }
    fn startProfile() -> () { profile::start(); Ok(()) }
    fn stopProfile() -> () { profile::stop(); Ok(()) }
    fn profileReport() -> String { Ok(profile::report()) }
}
