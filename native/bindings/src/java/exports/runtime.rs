//! Settings and statistics.

use corten::runtime::{self, Isa};
use corten::{BinaryOp, ReduceOp, UnaryOp, invalid, profile};

natives! {
    fn version() -> String { Ok(env!("CARGO_PKG_VERSION").into()) }
    fn nativeSignatures() -> Vec<String> { Ok(super::all().iter().map(|native| [native.name, &native.descriptor].concat()).collect()) }
    fn threads() -> i32 { Ok(runtime::threads() as i32) }
    fn setThreads(count: i32) -> () { runtime::set_threads(count.into()) }
    fn instructionSet() -> String { Ok(Isa::current().name().into()) }
    fn instructionSets() -> Vec<String> { Ok(Isa::supported().iter().map(|isa| isa.name().into()).collect()) }
    fn setInstructionSet(name: String) -> () { Isa::force(&name) }
    fn startProfile() -> () { profile::start(); Ok(()) }
    fn stopProfile() -> () { profile::stop(); Ok(()) }
    fn profileReport() -> String { Ok(profile::report()) }

    fn opCode(name: String) -> i32 {
        let unary = UnaryOp::ALL.iter().position(|op| op.name().eq_ignore_ascii_case(&name));
        let binary = BinaryOp::ALL.iter().position(|op| op.name().eq_ignore_ascii_case(&name));
        let reduce = ReduceOp::ALL.iter().position(|op| op.name().eq_ignore_ascii_case(&name));
        unary.or(binary).or(reduce).map(|code| code as i32).ok_or_else(|| invalid!("opCode", "no operation is named '{name}'"))
    }
}
