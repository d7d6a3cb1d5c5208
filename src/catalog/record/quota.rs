//! The bytes of a quota's record.

use bytes::{Buf, BufMut};

use super::{CatalogRecord, RecordError, get_text, put_text, require};
use crate::quotas::{Entity, Name, Rate};

pub(super) fn decode(key: &mut &[u8], value: Option<&mut &[u8]>) -> Result<CatalogRecord, RecordError> {
    let code = key.try_get_u8()?;
    let rate = Rate::ALL.into_iter().find(|rate| *rate as u8 == code);
    let rate = rate.ok_or_else(|| RecordError::Unsupported(format!("a quota with the code {code}")))?;
    let entity = Entity([get_name(key)?, get_name(key)?, get_name(key)?]);
    let value = value.map(Buf::try_get_u64).transpose()?;
    require(
        value.map(f64::from_bits).is_none_or(|it| it.is_finite() && it > 0.0),
        "a rate that is not positive",
    )?;
    Ok(CatalogRecord::Quota { entity, rate, value })
}

pub(super) fn put_name(key: &mut Vec<u8>, name: &Name) {
    match name {
        Name::Absent => key.put_u8(0),
        Name::Default => key.put_u8(1),
        Name::Given(text) => {
            key.put_u8(2);
            put_text(key, text);
        }
    }
}

fn get_name(key: &mut &[u8]) -> Result<Name, RecordError> {
    match key.try_get_u8()? {
        0 => Ok(Name::Absent),
        1 => Ok(Name::Default),
        2 => Ok(Name::Given(get_text(key)?.into())),
        _ => Err(RecordError::Malformed("a name of no known form")),
    }
}
