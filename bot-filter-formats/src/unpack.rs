//! Opens gzip, zstd, xz and bzip2 streams, and passes any other through.

use std::io::{self, Read};

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const XZ: &[u8] = b"\xfd7zX";
const BZIP2: &[u8] = b"BZh";

fn magic(start: &[u8]) -> Option<&'static [u8]> {
    [GZIP, ZSTD, XZ, BZIP2].into_iter().find(|magic| start.starts_with(magic))
}

pub fn is_packed(body: &[u8]) -> bool {
    magic(body).is_some()
}

/// Each format's own library reads files that were joined, and fails on one that was cut off.
pub fn unpack<'a>(mut input: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut start = Vec::new();
    (&mut input).take(4).read_to_end(&mut start)?;
    let (magic, input) = (magic(&start), io::Cursor::new(start).chain(input));
    Ok(match magic {
        Some(GZIP) => Box::new(flate2::read::MultiGzDecoder::new(input)),
        Some(ZSTD) => Box::new(zstd::Decoder::new(input)?),
        Some(XZ) => Box::new(liblzma::read::XzDecoder::new_multi_decoder(input)),
        Some(BZIP2) => Box::new(bzip2::read::MultiBzDecoder::new(input)),
        _ => Box::new(input),
    })
}
