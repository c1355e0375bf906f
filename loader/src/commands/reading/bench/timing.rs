//! Timing passes over the start of a file.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nybble_codecs::{Decoder, Event, Input};
use nybble_diagnostics::{Error, Result};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::render::console;

/// More than a CPU's caches hold, and little enough to stay in the page cache.
const MOST_BYTES: u64 = 256_000_000;

/// The part of a file that is measured.
pub(super) struct Sample {
    pub(super) input: Input,
    pub(super) bytes: u64,
    pub(super) rows: u64,
}

impl Sample {
    /// Decodes it, which finds its errors and brings it into the page cache.
    pub(super) fn of(decoder: &Decoder, input: Input) -> Result<Self> {
        let (mut reader, mut rows) = (decoder.read([input.clone()]), 0);
        while let Some(event) = reader.next() {
            if let Event::Batch(batch) = event? {
                rows += batch.rows.num_rows() as u64;
                if reader.bytes_decoded() >= MOST_BYTES {
                    break;
                }
            }
        }
        Ok(Self { input, bytes: reader.bytes_decoded(), rows })
    }
}

/// Gives the seconds that a pass over the sample takes on some threads.
pub(super) struct Stopwatch<'a> {
    sample: &'a Sample,
    pool: Arc<ThreadPool>,
    time: Duration,
}

impl<'a> Stopwatch<'a> {
    pub(super) fn new(sample: &'a Sample, threads: usize, time: Duration) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| Error::refused(format!("cannot start {threads} threads: {error}")))?;
        Ok(Self { sample, pool: Arc::new(pool), time })
    }

    pub(super) fn decoding(&self, decoder: Decoder) -> Result<f64> {
        let decoder = decoder.with_pool(Arc::clone(&self.pool));
        // Fewer columns can make longer batches, and so end a little further on.
        self.quickest(|| Ok(Sample::of(&decoder, self.sample.input.clone())?.bytes))
    }

    pub(super) fn copying(&self) -> Result<f64> {
        // Neither is zeros, so that all their pages exist.
        let (from, mut to) = (vec![1u8; self.sample.bytes as usize], vec![2u8; self.sample.bytes as usize]);
        let share = from.len().div_ceil(self.pool.current_num_threads());
        self.quickest(|| {
            let pieces = black_box(&mut to).par_chunks_mut(share).zip(from.par_chunks(share));
            self.pool.install(|| pieces.for_each(|(to, from)| to.copy_from_slice(from)));
            Ok(self.sample.bytes)
        })
    }

    /// `pass` says how many bytes it got through.
    fn quickest(&self, mut pass: impl FnMut() -> Result<u64>) -> Result<f64> {
        let (first, mut least, bar) = (Instant::now(), f64::INFINITY, console::progress("measuring", None));
        loop {
            let start = Instant::now();
            let bytes = pass()?;
            least = least.min(start.elapsed().as_secs_f64() * self.sample.bytes as f64 / bytes as f64);
            bar.inc(bytes);
            if first.elapsed() >= self.time {
                return Ok(least);
            }
        }
    }
}
