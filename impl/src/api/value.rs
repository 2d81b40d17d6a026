use std::fmt;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use leasehold_protocol::{self as protocol, Claim, Holder, MAX_VALUE_BYTES, Name, SideOp, Tenure};

use super::settings::parse_id;
use super::{Lease, Locker};
use crate::runtime::Client;
use crate::types::{Error, ErrorKind, Token, parse_name, require};

/// Up to 32 KiB of your own data, such as a checkpoint, that is stored with a lock and passes from
/// one holder to the next. [`Lease::value`] and [`Locker::value_as`] give access to it.
///
/// It is *fenced*: once an exclusive holder has read or written it, all earlier holders are
/// refused, however long they were paused or their requests were delayed. So an update that was
/// confirmed is never lost. Shared holders and holders of permits can only read.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// # let locks = leasehold::Locker::connect("memory://").await?;
/// let guard = locks.lock("partition-7").acquire().await?;
/// assert_eq!(guard.value().get().await?, None);
/// guard.value().put("offset 1200").await?;
/// guard.release().await?;
///
/// assert_eq!(locks.peek("partition-7").await?.unwrap(), b"offset 1200");
/// # Ok(())
/// # }
/// ```
#[doc(alias = "checkpoint")]
#[derive(Clone)]
pub struct Value {
    /// A view of a guard does not keep its `Locker` alive.
    pub(super) client: Weak<Client>,
    pub(super) name: Name,
    pub(super) holder: Holder,
    pub(super) lease: Option<Lease>,
}

impl Value {
    /// The largest size of a value, in bytes.
    pub const MAX_BYTES: usize = MAX_VALUE_BYTES;

    /// Reads the value; `None` if it has never been written. An exclusive holder's first read also
    /// makes a write, which shuts earlier holders out.
    ///
    /// Fails with [`ErrorKind::Lost`] if the lease is lost, or a later holder has touched the value.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn get(&self) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.run(SideOp::Get(self.holder.clone())).await?.map(Vec::from))
    }

    /// Replaces the value. It fails as [`get`](Self::get) does.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the write may still take effect, but never after a later holder has
    /// touched the value.
    pub async fn put(&self, value: impl AsRef<[u8]>) -> Result<(), Error> {
        let (value, name) = (value.as_ref(), self.name.as_str());
        require!(
            value.len() <= MAX_VALUE_BYTES,
            "a lock's value takes at most {MAX_VALUE_BYTES} bytes, and this one is longer; store a reference to it instead"
        );
        require!(
            self.holder.is_exclusive,
            "only an exclusive holder of lock {name:?} can write its value"
        );
        self.run(SideOp::Put(self.holder.clone(), Bytes::copy_from_slice(value))).await.map(drop)
    }

    async fn run(&self, operation: SideOp) -> Result<Option<Bytes>, Error> {
        self.lease.as_ref().map(Lease::check).transpose()?;
        self.client.upgrade().ok_or_else(Error::closed)?.use_side(&self.name, operation).await
    }
}

impl Locker {
    /// Reads a lock's [`Value`] without holding the lock, in one request. Unlike a holder's read,
    /// this does not shut earlier holders out, so do not base a write on the result.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn peek(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.read_value(&parse_name(name)?).await?.bytes.map(Vec::from))
    }

    /// Gives access to a lock's [`Value`] on behalf of the holder with this id, such as a detached
    /// lease. The result can be used for as long as this `Locker` exists.
    ///
    /// Fails with [`ErrorKind::Lost`] if that hold is known to be over, and otherwise with
    /// [`ErrorKind::NotHeld`] if the lock has no such holder.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn value_as(&self, name: &str, id: &str) -> Result<Value, Error> {
        let (name, id) = (parse_name(name)?, parse_id(id)?);
        let record = self.context().read_record(&name).await?.unzip().0.unwrap_or_default();
        if let Some(value) = record.claim(&id).and_then(|claim| self.value_for(&name, claim)) {
            return Ok(value);
        }
        let has_held =
            record.evicted.contains(&id) || self.read_value(&name).await?.holders.contains(&id);
        let (kind, when) =
            if has_held { (ErrorKind::Lost, " any more") } else { (ErrorKind::NotHeld, "") };
        Err(Error::of_lock(
            kind,
            &name,
            format_args!("has no holder with the id {:?}{when}", id.as_str()),
        ))
    }

    /// [`Self::value_as`], for the holder that was given this token. Not part of the stable API.
    #[doc(hidden)]
    pub async fn value_with(&self, name: &str, token: Token) -> Result<Value, Error> {
        let name = parse_name(name)?;
        let record = self.context().read_record(&name).await?.unzip().0.unwrap_or_default();
        let holder = record.holders().find(|claim| claim.token.map(Token::new) == Some(token));
        holder.and_then(|claim| self.value_for(&name, claim)).ok_or_else(|| {
            Error::of_lock(
                ErrorKind::Lost,
                &name,
                format_args!("is not held with the token {token} in this store any more"),
            )
        })
    }

    fn value_for(&self, name: &Name, claim: &Claim) -> Option<Value> {
        let token = claim.token.filter(|_| claim.tenure != Tenure::Lingering)?;
        let holder = Holder {
            id: claim.id.clone(),
            token,
            is_exclusive: claim.mode == protocol::Mode::Exclusive,
        };
        Some(Value {
            client: Arc::downgrade(&self.client),
            name: name.clone(),
            holder,
            lease: None,
        })
    }

    async fn read_value(&self, name: &Name) -> Result<protocol::Value, Error> {
        self.context().read_beside(name, protocol::Value::key, protocol::Value::decode).await
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value")
            .field("name", &self.name.as_str())
            .field("token", &self.holder.token.get())
            .finish()
    }
}
