//! The message of OAUTHBEARER (RFC 7628). Its extensions are passed over.
//!
//! A bad token fails at once, without the RFC's further round, in which several clients lose the reason.

use super::{Denial, Identity};

pub(super) fn log_in(
    message: &str,
    check: impl FnOnce(&str) -> Result<Identity, Denial>,
) -> Result<Identity, Denial> {
    let (header, pairs) = message.split_once('\x01').ok_or(Denial::MALFORMED)?;
    let acts_as = header.strip_prefix("n,").and_then(|it| it.strip_suffix(',')).ok_or(Denial::MALFORMED)?;
    let authorization = pairs.split('\x01').find_map(|pair| pair.strip_prefix("auth=")?.split_once(' '));
    let (_, token) =
        authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(Denial::MALFORMED)?;
    let identity = check(token.trim())?;
    let acts_as = acts_as.strip_prefix("a=").unwrap_or(acts_as).replace("=2C", ",").replace("=3D", "=");
    if acts_as.is_empty() || acts_as == identity.principal.name() {
        Ok(identity)
    } else {
        Err(Denial::IMPERSONATION)
    }
}
