//! Opens gzip, zstd, xz and bzip2 streams, and passes any other through.

use std::io::{self, Read};

use liblzma::read::XzDecoder;

/// niffler tells the formats apart by this many bytes.
const MAGIC_BYTES: u64 = 5;

pub fn unpack<'a>(mut input: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    // niffler would lose a shorter stream, and take a failure to read for one.
    let mut start = Vec::new();
    if ((&mut input).take(MAGIC_BYTES).read_to_end(&mut start)? as u64) < MAGIC_BYTES {
        return Ok(Box::new(io::Cursor::new(start)));
    }
    let input = Box::new(io::Cursor::new(start).chain(input));
    match niffler::send::sniff(input).map_err(io::Error::other)? {
        // niffler's own decoder stops silently after the first of several joined xz files.
        (input, niffler::send::compression::Format::Lzma) => {
            Ok(Box::new(XzDecoder::new_multi_decoder(input)))
        }
        (input, _) => Ok(niffler::send::get_reader(input).map_err(io::Error::other)?.0),
    }
}
