//! Reads a large file on a thread of its own, while its earlier parts are being parsed.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, Sender, channel};

const BLOCK: u64 = 1 << 20;
const BLOCKS: usize = 3;

pub struct Ahead {
    block: Cursor<Vec<u8>>,
    full: Receiver<io::Result<Vec<u8>>>,
    empty: Sender<Vec<u8>>,
}

pub fn read_ahead<R>(mut source: impl Read + Send, work: impl FnOnce(Ahead) -> R) -> R {
    let ((filled, full), (empty, emptied)) = (channel(), channel::<Vec<u8>>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for mut block in std::iter::repeat_n(Vec::new(), BLOCKS).chain(emptied) {
                block.clear();
                let outcome = source.by_ref().take(BLOCK).read_to_end(&mut block);
                if matches!(outcome, Ok(0)) || filled.send(outcome.map(|_| block)).is_err() {
                    break;
                }
            }
        });
        work(Ahead { block: Cursor::default(), full, empty })
    })
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64
            && let Ok(next) = self.full.recv()
        {
            // The thread has ended if it has read all.
            _ = self
                .empty
                .send(std::mem::replace(&mut self.block, Cursor::new(next?)).into_inner());
        }
        self.block.read(buffer)
    }
}
