//! Checking a signed JSON Web Token (RFC 7519). No claim is read before the signature has been checked.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Identity;
use super::key_set::KeySet;
use crate::acl::Principal;
use crate::settings::TokenSettings;

const MALFORMED: &str = "is no signed JWT";

#[derive(serde::Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// Extensions that a reader must understand.
    crit: Option<IgnoredAny>,
}

/// The error completes "the token".
pub(super) fn check(
    token: &str,
    keys: &KeySet,
    settings: &TokenSettings,
    now_ms: i64,
) -> Result<Identity, &'static str> {
    let decode = |part: &str| URL_SAFE_NO_PAD.decode(part).map_err(|_| MALFORMED);
    let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
    let (header, claims) = signed.split_once('.').ok_or(MALFORMED)?;
    let header: Header = serde_json::from_slice(&decode(header)?).map_err(|_| MALFORMED)?;
    if !keys.has_signed(header.kid.as_deref(), &header.alg, signed.as_bytes(), &decode(signature)?) {
        return Err("is not signed by a key that this broker knows");
    }
    if header.crit.is_some() {
        return Err("has critical extensions");
    }
    let claims: Value = serde_json::from_slice(&decode(claims)?).map_err(|_| MALFORMED)?;
    let time_ms = |claim: &Value| claim.as_f64().map(|seconds| (seconds * 1000.0) as i64);
    let expires_ms = time_ms(&claims["exp"]).ok_or("has no exp")?.saturating_add(settings.clock_skew_ms);
    if expires_ms <= now_ms {
        return Err("has expired");
    }
    if claims.get("nbf").is_some_and(|it| time_ms(it).is_none_or(|ms| ms > now_ms + settings.clock_skew_ms)) {
        return Err("is not valid yet");
    }
    if settings.issuer.as_ref().is_some_and(|issuer| claims["iss"] != **issuer) {
        return Err("has an iss other than sasl.oauthbearer.expected.issuer");
    }
    let is_expected = |audience: &Value| settings.audiences.iter().any(|expected| audience == expected);
    let is_for_us = match &claims["aud"] {
        Value::Null => settings.audiences.is_empty(),
        Value::Array(audiences) => audiences.iter().any(is_expected),
        audience => is_expected(audience),
    };
    if !is_for_us {
        return Err("has no aud that is in sasl.oauthbearer.expected.audience");
    }
    let user = claims[&settings.subject_claim].as_str().map(str::trim).filter(|user| !user.is_empty());
    let user = user.ok_or("lacks the claim that names its user")?;
    Ok(Identity { principal: Principal::user(user), expires_ms: Some(expires_ms) })
}
