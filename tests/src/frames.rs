//! Builds Ethernet frames, the unusual ones too.

use std::net::IpAddr;

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;

#[derive(Clone, Debug)]
pub struct Frame {
    pub source: IpAddr,
    pub protocol: u8,
    pub port: u16,
    /// Each tag's `EtherType`.
    pub vlans: Vec<u16>,
    /// Words of IPv4 options, or a number of IPv6 extension headers.
    pub options: u8,
    /// An offset, if this is a fragment.
    pub fragment: Option<u16>,
    pub payload: Vec<u8>,
}

impl Frame {
    /// A SYN to port 443.
    pub fn from(source: IpAddr) -> Self {
        Self {
            source,
            protocol: TCP,
            port: 443,
            vlans: Vec::new(),
            options: 0,
            fragment: None,
            payload: Vec::new(),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut frame = vec![2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2];
        frame.extend(self.vlans.iter().flat_map(|tag| [*tag, 7]).flat_map(u16::to_be_bytes));
        let mut body = [50_000_u16.to_be_bytes(), self.port.to_be_bytes()].concat();
        if self.protocol == TCP {
            body.extend([0, 0, 0, 1, 0, 0, 0, 0, 0x50, 0x02, 0xff, 0xff, 0, 0, 0, 0]);
        } else {
            body.extend([0, 8, 0, 0]);
        }
        body.extend(&self.payload);
        let length = |bytes: usize| u16::try_from(bytes).unwrap().to_be_bytes();
        match self.source {
            IpAddr::V4(source) => {
                let options = vec![1; usize::from(self.options) * 4];
                frame.extend([8, 0, 0x45 + self.options, 0]);
                frame.extend(length(20 + options.len() + body.len()));
                frame.extend([0, 1]);
                frame.extend(self.fragment.map_or(0x4000, |offset| 0x2000 | offset).to_be_bytes());
                frame.extend([64, self.protocol, 0, 0]);
                frame.extend([&source.octets()[..], &[10, 99, 0, 1], &options].concat());
            }
            IpAddr::V6(source) => {
                let mut next = self.protocol;
                let mut wrap = |kind, header: &[u8]| {
                    body.splice(..0, [&[std::mem::replace(&mut next, kind)], header].concat());
                };
                if let Some(offset) = self.fragment {
                    let [high, low] = (offset << 3 | 1).to_be_bytes();
                    wrap(44, &[0, high, low, 0, 0, 0, 1]);
                }
                // Each has its length in its own unit: destination options, routing, authentication, hop-by-hop.
                for (kind, units) in [(60, 1), (43, 1), (51, 2), (0, 1)]
                    .into_iter()
                    .cycle()
                    .take(self.options.into())
                {
                    wrap(kind, &[&[units][..], &[0; 14]].concat());
                }
                frame.extend([0x86, 0xdd, 0x60, 0, 0, 0]);
                frame.extend(length(body.len()));
                frame.extend([next, 64]);
                frame.extend([source.octets(), (0xfd99_u128 << 112 | 1).to_be_bytes()].concat());
            }
        }
        frame.extend(body);
        frame
    }
}
