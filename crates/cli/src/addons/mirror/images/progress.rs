//! Showing on standard error how the images are getting on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gco_source::CopyEvent;

use crate::output::{self, CYAN, DIM, GREEN, RED, paint};
use crate::terminal::{Canvas, cut};

/// In a pipe, the time between two lines about one image.
const QUIET: Duration = Duration::from_secs(10);

pub struct Progress<'a> {
    images: &'a [(String, String)],
    running: BTreeMap<usize, Running>,
    done: usize,
    canvas: Option<Canvas>,
}

struct Running {
    sent: u64,
    total: u64,
    mentioned: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(images: &'a [(String, String)]) -> Self {
        Self { images, running: BTreeMap::new(), done: 0, canvas: Canvas::on_stderr() }
    }

    /// An image that has ended gets a line that stays.
    pub fn record(&mut self, position: usize, event: CopyEvent<'_>) {
        match event {
            CopyEvent::Progress { sent, total } => {
                let mentioned =
                    self.running.get(&position).map_or_else(Instant::now, |image| image.mentioned);
                self.running.insert(position, Running { sent, total, mentioned });
            }
            CopyEvent::Done(result) => {
                self.running.remove(&position);
                self.done += 1;
                let name = name(self.images, position);
                let line = match result {
                    Ok(image) if image.copied => {
                        format!("{} {name} ({})", paint(GREEN, "copied"), size(image.bytes))
                    }
                    Ok(_) => format!("{} {name}", paint(DIM, "already there:")),
                    Err(_) => format!("{} {name}", paint(RED, "failed:")),
                };
                // Progress that cannot be shown is no reason to stop copying.
                let _ = self.canvas.as_mut().map(Canvas::clear);
                output::note(format_args!("[{}/{}] {line}", self.done, self.images.len()));
            }
        }
    }

    /// Redraws a terminal. In a pipe, mentions the images that are taking long.
    pub fn show(&mut self) {
        let mut frame = String::new();
        for (position, image) in &mut self.running {
            let name = name(self.images, *position);
            let amount = match image.total {
                0 => "checking".to_owned(),
                total => format!("{} of {}", size(image.sent), size(total)),
            };
            if let Some(canvas) = &self.canvas {
                let room = canvas.size().0.saturating_sub(amount.len() + 3);
                frame += &format!("{}  {}\n", cut(name, room), paint(CYAN, amount));
            } else if image.mentioned.elapsed() >= QUIET {
                image.mentioned = Instant::now();
                output::note(format_args!("copying {name}: {amount}"));
            }
        }
        let _ = self.canvas.as_mut().map(|canvas| canvas.draw(&frame));
    }
}

fn name(images: &[(String, String)], position: usize) -> &str {
    images.get(position).map_or("", |(origin, _)| origin)
}

fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    match units.into_iter().find(|(unit, _)| bytes >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit as f64),
        None => format!("{bytes} B"),
    }
}
