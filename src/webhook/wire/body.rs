//! Reads a request's body within limits on its size and its duration, and bounds the memory of all requests.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::http::StatusCode;
use futures::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::arrivals::Arrivals;

/// The API server takes objects of 3 MiB, and a review can hold two.
const MAX_BYTES: usize = 7 << 20;

/// The size limit of a small body, which nearly every review is. Small bodies have their own memory budget,
/// so they never wait behind a large one.
pub const SMALL: usize = 128 << 10;
const SMALL_BODIES_KIB: usize = 8 << 10;
const LARGE_BODIES_KIB: usize = 8 << 10;

/// The memory for decoded objects, which a request keeps while it waits for the API server. Ordinary Pods have
/// this much to themselves, and so do all other requests together.
const DECODED_KIB: u32 = 32 << 10;

/// The estimated size of one decoded JSON object, such as a container, and of any other value.
const BYTES_PER_OBJECT: usize = 1024;
const BYTES_PER_VALUE: usize = 64;

/// The timeout for acquiring memory from the budget and receiving the body.
const DEADLINE: Duration = Duration::from_millis(1500);

/// The most JSON values in an object that is decoded. A value's text can be as short as `{},`, and it decodes
/// to a far larger structure.
pub const MAX_VALUES: usize = 100_000;

pub type Refusal = (StatusCode, &'static str);

const TOO_LARGE: Refusal = (
    StatusCode::PAYLOAD_TOO_LARGE,
    "the body is larger than 7 MiB\n",
);
pub const BUSY: Refusal = (
    StatusCode::SERVICE_UNAVAILABLE,
    "too many requests are in progress\n",
);
const TOO_SLOW: Refusal = (
    StatusCode::REQUEST_TIMEOUT,
    "the body did not arrive in time\n",
);
const CUT_SHORT: Refusal = (StatusCode::BAD_REQUEST, "the body was cut short\n");

pub struct Budget {
    arrivals: Arrivals,
    small: Semaphore,
    large: Semaphore,
    decoded_pods: Semaphore,
    decoded_others: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            arrivals: Arrivals::default(),
            small: Semaphore::new(SMALL_BODIES_KIB),
            large: Semaphore::new(LARGE_BODIES_KIB),
            decoded_pods: Semaphore::new(DECODED_KIB as usize),
            decoded_others: Semaphore::new(DECODED_KIB as usize),
        }
    }
}

impl Budget {
    /// Reads a whole body. Dropping the permit returns the body's memory to the budget.
    ///
    /// A small body gets its share only once it is complete, so a caller that stalls holds none. A large one
    /// gets all of its share once it has outgrown a small one, so no holder of a share waits for another.
    pub async fn read(&self, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let deadline = Instant::now() + DEADLINE;
        let declared = match body.size_hint().exact() {
            Some(length) => usize::try_from(length).unwrap_or(usize::MAX),
            None => MAX_BYTES,
        };
        let mut chunks = body.into_data_stream();
        if declared > MAX_BYTES {
            // Drain the body, or a client that is still sending would get a reset instead of the 413.
            _ = timeout_at(deadline, chunks.count()).await;
            return Err(TOO_LARGE);
        }

        let arrival = self.arrivals.begin();
        let mut received = 0;
        while received <= SMALL
            && let Some(chunk) = next_chunk(&mut chunks, deadline).await?
        {
            received = arrival.append(&chunk).ok_or(BUSY)?;
        }
        if received <= SMALL {
            let permit = share_of(&self.small, received, deadline).await?;
            return Ok((arrival.take().ok_or(BUSY)?, permit));
        }

        let permit = share_of(&self.large, declared, deadline).await?;
        let mut bytes = arrival.take().ok_or(BUSY)?;
        bytes.reserve_exact(declared.saturating_sub(received));
        while let Some(chunk) = next_chunk(&mut chunks, deadline).await? {
            if bytes.len() + chunk.len() > MAX_BYTES {
                return Err(TOO_LARGE);
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, permit))
    }

    /// Waits until there is memory to decode objects of this size. Dropping the permit returns it.
    pub async fn reserve_decoded(
        &self,
        size: DecodedSize,
        is_ordinary_pod: bool,
    ) -> Option<SemaphorePermit<'_>> {
        let pool = if is_ordinary_pod {
            &self.decoded_pods
        } else {
            &self.decoded_others
        };
        // No request takes more than half, so that one that waits for the API server does not block the rest.
        // Acquiring cannot fail, since nothing closes the semaphore.
        pool.acquire_many(size.kib.min(DECODED_KIB / 2)).await.ok()
    }
}

/// The next part of a body, or `None` at its end.
async fn next_chunk(
    chunks: &mut BodyDataStream,
    deadline: Instant,
) -> Result<Option<Bytes>, Refusal> {
    match timeout_at(deadline, chunks.next()).await {
        Ok(chunk) => chunk.transpose().map_err(|_| CUT_SHORT),
        Err(_) => Err(TOO_SLOW),
    }
}

/// Waits until the pool has room for a body of this length.
async fn share_of(
    pool: &Semaphore,
    length: usize,
    deadline: Instant,
) -> Result<SemaphorePermit<'_>, Refusal> {
    let kib = u32::try_from(length.div_ceil(1024)).unwrap_or(u32::MAX);
    match timeout_at(deadline, pool.acquire_many(kib)).await {
        Ok(Ok(permit)) => Ok(permit),
        Ok(Err(_)) | Err(_) => Err(BUSY),
    }
}

/// An estimate of the memory that a body's objects take once decoded.
#[derive(Clone, Copy)]
pub struct DecodedSize {
    kib: u32,
}

impl DecodedSize {
    pub fn of(body: &[u8]) -> Self {
        let Counts { values, objects } = Counts::of(body);
        let bytes = body.len() + values * BYTES_PER_VALUE + objects * BYTES_PER_OBJECT;
        Self {
            kib: u32::try_from(bytes.div_ceil(1024)).unwrap_or(u32::MAX),
        }
    }

    /// Whether it is at most 1 MiB, as nearly every Pod is.
    pub fn is_small(self) -> bool {
        self.kib <= 1024
    }
}

/// Whether decoding this JSON could take more memory than a request may have.
pub fn has_too_many_values(json: &str) -> bool {
    json.len() >= 2 * MAX_VALUES && Counts::of(json.as_bytes()).values > MAX_VALUES
}

/// How many values a JSON text has, and how many of them are objects.
#[derive(Default)]
struct Counts {
    values: usize,
    objects: usize,
}

impl Counts {
    fn of(json: &[u8]) -> Self {
        let mut counts = Self::default();
        let (mut is_in_string, mut is_escaped) = (false, false);
        for byte in json {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = true,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => {}
                b',' | b'[' => counts.values += 1,
                b'{' => counts.objects += 1,
                _ => {}
            }
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{FutureExt, stream};

    use super::*;

    /// A body that sends `length` bytes in chunks, and then ends or stalls.
    fn body(length: usize, stalls: bool) -> Body {
        let chunks = Vec::from_iter(vec![b' '; length].chunks(16 << 10).map(<[u8]>::to_vec));
        let end = stream::pending().take(usize::from(stalls));
        Body::from_stream(stream::iter(chunks).map(Ok::<_, Infallible>).chain(end))
    }

    #[tokio::test]
    async fn a_small_body_never_waits_for_callers_that_stall_wherever_they_stop() {
        for sent in [0, 1, SMALL - 1, SMALL + 1] {
            let budget = Budget::default();
            let mut stalled = Vec::new();
            for _ in 0..300 {
                let mut reading = Box::pin(budget.read(body(sent, true)));
                assert!(reading.as_mut().now_or_never().is_none());
                stalled.push(reading);
            }
            // Tokio makes a task yield after some work, which would look like a wait here.
            let reading = tokio::task::unconstrained(budget.read(body(SMALL, false)));
            let (bytes, _share) = reading.now_or_never().unwrap().unwrap();
            assert_eq!(bytes.len(), SMALL);
        }
    }
}
