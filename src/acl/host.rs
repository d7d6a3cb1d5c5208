//! The clients that an ACL's host stands for.

use std::net::IpAddr;

use super::words::WILDCARD;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Host {
    Any,
    /// The addresses that share so many leading bits with this one.
    Network(IpAddr, u32),
    /// A name is never looked up, so it applies to nobody.
    Name,
}

impl Host {
    /// `None` for the empty text, and for one with a slash that is no range of addresses.
    pub fn parse(text: &str) -> Option<Host> {
        match text.split_once('/') {
            Some((address, bits)) => {
                let (address, bits) = (address.parse().ok()?, bits.parse().ok()?);
                (bits <= width_bits(address)).then_some(Host::Network(address, bits))
            }
            None if text == WILDCARD => Some(Host::Any),
            None => match text.parse().map(|address: IpAddr| address.to_canonical()) {
                Ok(address) => Some(Host::Network(address, width_bits(address))),
                Err(_) => (!text.is_empty()).then_some(Host::Name),
            },
        }
    }

    pub fn contains(self, address: IpAddr) -> bool {
        match (self, address) {
            (Host::Network(IpAddr::V4(base), bits), IpAddr::V4(it)) => {
                (base.to_bits() ^ it.to_bits()).leading_zeros() >= bits
            }
            (Host::Network(IpAddr::V6(base), bits), IpAddr::V6(it)) => {
                (base.to_bits() ^ it.to_bits()).leading_zeros() >= bits
            }
            _ => self == Host::Any,
        }
    }
}

fn width_bits(address: IpAddr) -> u32 {
    if address.is_ipv4() { 32 } else { 128 }
}
