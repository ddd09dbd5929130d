//! Splits a plain or gzipped stream into lines of bounded length.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const LONGEST: usize = 64 << 10;

pub enum Line<'a> {
    Text(&'a [u8]),
    /// With the cause.
    Unreadable(&'static str),
}

pub struct Lines<'a> {
    reader: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    /// Of the latest line, counting blank ones.
    pub number: u64,
}

impl<'a> Lines<'a> {
    pub fn new(input: impl Read + 'a) -> io::Result<Self> {
        let mut input = BufReader::new(input);
        let is_gzip = input.fill_buf()?.starts_with(&[0x1f]);
        let plain: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
        Ok(Self {
            reader: BufReader::with_capacity(1 << 17, Box::new(decoded)),
            line: Vec::new(),
            number: 0,
        })
    }

    /// Passes over blank lines and comments.
    pub fn read(&mut self) -> io::Result<Option<Line<'_>>> {
        loop {
            self.line.clear();
            self.number += 1;
            if (&mut self.reader).take(LONGEST as u64 + 2).read_until(b'\n', &mut self.line)? == 0 {
                return Ok(None);
            }
            let is_cut = self.line.len() == LONGEST + 2 && !self.line.ends_with(b"\n");
            if is_cut {
                self.reader.skip_until(b'\n')?;
            }
            match self.line.trim_ascii() {
                line if is_cut || line.len() > LONGEST => {
                    return Ok(Some(Line::Unreadable("(longer than 64 KiB)")));
                }
                // Servers escape it, so this is many lines, and reading the first would lose the rest.
                line if memchr::memchr(b'\r', line).is_some() => {
                    return Ok(Some(Line::Unreadable(
                        "(a carriage return inside the line; save the log with LF line ends)",
                    )));
                }
                [] | [b'#', ..] => {}
                _ => return Ok(Some(Line::Text(self.line.trim_ascii()))),
            }
        }
    }
}
