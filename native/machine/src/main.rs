//! The machine's side of the commands in `java/benchmarks/compare/sides.py`. Its tasks are `arithmetic <flops>`
//! and `read <bytes>`, shared evenly among all cores. It uses none of Corten's code.

use memmap2::MmapMut;
use pulp::{Arch, Simd, WithSimd};
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;
use std::{io, thread};

/// Enough independent sums to fill two pipelines, and few enough for sixteen registers.
const CHAINS: usize = 12;
const HUGE_PAGE: usize = 2 << 20;

enum Task {
    Arithmetic(usize),
    Read(MmapMut, usize),
}

struct MultiplyAdds(usize);

impl WithSimd for MultiplyAdds {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (factor, term) = (simd.splat_f32s(black_box(0.5)), simd.splat_f32s(black_box(1.0)));
        let mut sums = black_box([term; CHAINS]);
        for _ in 0..self.0 / (2 * CHAINS * S::F32_LANES) {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, factor, term);
            }
        }
        black_box(sums);
    }
}

/// Reads in several streams at once, which keeps more requests in flight than one does.
struct Reads<'a, const STREAMS: usize>(&'a [f32], usize);

impl<const STREAMS: usize> WithSimd for Reads<'_, STREAMS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let groups = S::as_simd_f32s(self.0).0.as_chunks::<4>().0;
        let len = groups.len() / STREAMS;
        let mut sums = [simd.splat_f32s(0.0); 4];
        for _ in 0..self.1 {
            for at in 0..len {
                for stream in 0..STREAMS {
                    for (sum, &values) in sums.iter_mut().zip(&groups[stream * len + at]) {
                        *sum = simd.or_f32s(*sum, values);
                    }
                }
            }
            sums = black_box(sums);
        }
    }
}

fn on_all_cores(cores: usize, work: impl Fn(usize) + Sync) -> f64 {
    let (start, work) = (Instant::now(), &work);
    thread::scope(|scope| {
        (1..cores).for_each(|core| drop(scope.spawn(move || work(core))));
        work(0);
    });
    start.elapsed().as_secs_f64()
}

impl Task {
    fn read(bytes: usize) -> io::Result<Task> {
        let mut memory = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE))?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        memory.fill(1);
        Ok(Task::Read(memory, bytes))
    }

    fn time(&self, calls: usize, cores: usize) -> f64 {
        match *self {
            Task::Arithmetic(flops) => {
                on_all_cores(cores, |_| Arch::new().dispatch(MultiplyAdds(flops * calls / cores)))
            }
            Task::Read(ref memory, bytes) => {
                let share = bytes / cores / 64 * 64;
                let part = |core: usize| bytemuck::cast_slice(&memory[core * share..][..share]);
                let one = on_all_cores(cores, |core| Arch::new().dispatch(Reads::<1>(part(core), calls)));
                one.min(on_all_cores(cores, |core| Arch::new().dispatch(Reads::<4>(part(core), calls))))
            }
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (cores, mut tasks) = (thread::available_parallelism()?.get(), Vec::new());
    println!("{cores} cores");
    for line in io::stdin().lines() {
        let mut answer = "[]".to_string();
        match line?.split(' ').collect::<Vec<_>>()[..] {
            ["prepare", "arithmetic", flops] => tasks.push(Task::Arithmetic(flops.parse()?)),
            ["prepare", "read", bytes] => tasks.push(Task::read(bytes.parse()?)?),
            ["run", number, calls] => {
                answer = tasks[number.parse::<usize>()?].time(calls.parse()?, cores).to_string()
            }
            ["clear"] => tasks.clear(),
            ref words => return Err(format!("unknown command {words:?}").into()),
        }
        println!("{answer}");
    }
    Ok(())
}
