//! One picture of a run: a panel for each workload, with a bar for each broker.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::Outcome;
use crate::contender::Contender;
use crate::figures::{Better, rounded};
use crate::results::{Comparison, Results};

const PANEL_WIDTH: i32 = 480;
const HEADING_HEIGHT: i32 = 92;
const PANEL_HEADING_HEIGHT: i32 = 50;
const PANEL_GAP: i32 = 22;
const ROW_HEIGHT: i32 = 26;
const BAR_HALF_HEIGHT: i32 = 9;
const MARGIN: i32 = 20;
const BAR_START: i32 = 135;
const LONGEST_BAR: f64 = 270.0;
const COLUMNS: usize = 2;

const INK: RGBColor = RGBColor(0x1f, 0x23, 0x28);
const FAINT_INK: RGBColor = RGBColor(0x59, 0x63, 0x6e);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn draw(results: &Results, path: &Path) -> Outcome<()> {
    let height = |row: &[Comparison]| {
        let bars = row.iter().map(|comparison| comparison.contenders.len()).max().unwrap_or(0) as i32;
        PANEL_HEADING_HEIGHT + bars * ROW_HEIGHT + PANEL_GAP
    };
    let rows = results.comparisons.chunks(COLUMNS);
    let size = (PANEL_WIDTH * COLUMNS as i32, HEADING_HEIGHT + rows.clone().map(height).sum::<i32>());
    let area = SVGBackend::new(path, (size.0 as u32, size.1 as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    area.draw_text(
        "Trunkline and a tuned Apache Kafka, end to end",
        &style(24, &INK, HPos::Left),
        (MARGIN, 26),
    )?;
    let key = "Dark bars sync before they acknowledge, and light bars acknowledge from the page cache.";
    area.draw_text(key, &style(16, &FAINT_INK, HPos::Left), (MARGIN, 52))?;
    area.draw_text(&format!("{}.", results.setting), &style(16, &FAINT_INK, HPos::Left), (MARGIN, 70))?;
    let mut top = HEADING_HEIGHT;
    for row in rows {
        for (comparison, column) in row.iter().zip(0..) {
            panel(&area.clone().shrink((column * PANEL_WIDTH, top), (PANEL_WIDTH, height(row))), comparison)?;
        }
        top += height(row);
    }
    Ok(area.present()?)
}

/// Its scale is its own, and starts at zero.
fn panel(area: &Area<'_>, comparison: &Comparison) -> Outcome<()> {
    let (workload, figure) = (comparison.workload, comparison.workload.headline());
    let direction = if figure.better == Better::Lower { "lower" } else { "higher" };
    let title = format!("{workload}: {}", workload.description());
    area.draw_text(&title, &style(18, &INK, HPos::Left), (MARGIN, 16))?;
    let subtitle = format!("{} in {}; {direction} is better", figure.name, figure.unit);
    area.draw_text(&subtitle, &style(16, &FAINT_INK, HPos::Left), (MARGIN, 36))?;

    let values =
        comparison.contenders.keys().map(|&contender| (contender, comparison.median(figure, contender)));
    let largest = values.clone().filter_map(|(_, value)| value).fold(f64::MIN_POSITIVE, f64::max);
    for ((contender, value), row) in values.zip(0..) {
        let middle = PANEL_HEADING_HEIGHT + row * ROW_HEIGHT + ROW_HEIGHT / 2;
        area.draw_text(&contender.to_string(), &style(16, &INK, HPos::Right), (BAR_START - 8, middle))?;
        let Some(value) = value else {
            area.draw_text("cannot run", &style(16, &FAINT_INK, HPos::Left), (BAR_START, middle))?;
            continue;
        };
        let end = BAR_START + (LONGEST_BAR * value / largest).ceil() as i32;
        let corners = [(BAR_START, middle - BAR_HALF_HEIGHT), (end, middle + BAR_HALF_HEIGHT)];
        area.draw(&Rectangle::new(corners, colour(contender).filled()))?;
        area.draw_text(&rounded(value), &style(16, &INK, HPos::Left), (end + 6, middle))?;
    }
    Ok(())
}

fn colour(contender: Contender) -> RGBColor {
    match contender {
        Contender::Trunkline => RGBColor(0x00, 0x5a, 0x9c),
        Contender::TrunklineAsync => RGBColor(0x8e, 0xc4, 0xea),
        Contender::Kafka => RGBColor(0xf5, 0xbd, 0x82),
        Contender::KafkaFsync => RGBColor(0xb3, 0x4d, 0x00),
    }
}

fn style(size: i32, colour: &RGBColor, side: HPos) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(colour).pos(Pos::new(side, VPos::Center))
}
