//! Drawing a chart as SVG: a title, a legend, panels side by side, and notes, all on solid white.

use std::error::Error;
use std::ops::Range;
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::axis::{Axis, Spacing};
use super::{RAW_DISK, SERIES, Series};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

const FONT: &str = "sans-serif";
const WIDTH: u32 = 960;
const MARGIN: i32 = 20;
const HEAD_HEIGHT: u32 = 76;
const PANEL_HEIGHT: u32 = 380;
const NOTE_HEIGHT: u32 = 19;
const NOTE_COLOR: RGBColor = RGBColor(80, 80, 80);
const GRID_COLOR: RGBColor = RGBColor(228, 228, 228);
const LANE_COLOR: RGBColor = RGBColor(240, 240, 240);
/// The room below the scale that holds the crosses, as a share of it. There they cannot pass for values.
const STOP_LANE_SHARE: f64 = 0.12;

pub struct Line {
    pub series: &'static Series,
    pub points: Vec<(f64, f64)>,
    /// Where it met a limit.
    pub stops: Vec<f64>,
}

pub struct Panel {
    pub title: &'static str,
    pub unit: &'static str,
    pub spacing: Spacing,
    pub across: &'static str,
    /// Ascending.
    pub ticks: Vec<f64>,
    pub lines: Vec<Line>,
}

fn color(Series { color: (red, green, blue), .. }: &Series) -> RGBColor {
    RGBColor(*red, *green, *blue)
}

pub fn draw(path: &Path, title: &str, panels: &[Panel], notes: &[String]) -> Result<()> {
    let height = HEAD_HEIGHT + PANEL_HEIGHT + NOTE_HEIGHT * (notes.len() as u32 + 1);
    let root = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
    root.fill(&WHITE)?;
    root.draw(&Text::new(title, (MARGIN, 16), (FONT, 25, FontStyle::Bold)))?;
    draw_legend(&root, panels)?;
    let (body, foot) = root.split_vertically(HEAD_HEIGHT).1.split_vertically(PANEL_HEIGHT);
    for (area, panel) in body.split_evenly((1, panels.len())).iter().zip(panels) {
        // Panels in one unit share a logarithmic scale, so that they can be compared by eye. On a shared linear
        // one, a single high figure would flatten the other panel.
        let shares_scale = |other: &&Panel| match panel.spacing {
            Spacing::Logarithmic => other.unit == panel.unit,
            Spacing::Linear => other.title == panel.title,
        };
        let lines = panels.iter().filter(shares_scale).flat_map(|other| &other.lines);
        let values = lines.flat_map(|line| &line.points).map(|point| point.1);
        draw_panel(area, panel, values.clone().fold(f64::MAX, f64::min)..values.fold(f64::MIN, f64::max))?;
    }
    for (number, note) in (0..).zip(notes) {
        let style = (FONT, 16).into_font().color(&NOTE_COLOR);
        foot.draw(&Text::new(note.as_str(), (MARGIN, 6 + number * NOTE_HEIGHT as i32), style))?;
    }
    Ok(root.present()?)
}

fn draw_legend(root: &Area<'_>, panels: &[Panel]) -> Result<()> {
    let is_drawn =
        |series: &&Series| panels.iter().flat_map(|panel| &panel.lines).any(|line| line.series == *series);
    let (mut x, y) = (MARGIN, 58);
    for series in SERIES.iter().filter(is_drawn) {
        let strokes: &[_] = if *series == RAW_DISK { &[(0, 9), (15, 24)] } else { &[(0, 24)] };
        for (from, to) in strokes {
            root.draw(&PathElement::new([(x + from, y), (x + to, y)], color(series).stroke_width(3)))?;
        }
        root.draw(&Text::new(series.name, (x + 30, y - 6), (FONT, 17)))?;
        // The reader's font is unknown, so this allows for a wide one.
        x += 56
            + series.name.chars().map(|letter| if "iltr ,-".contains(letter) { 5 } else { 9 }).sum::<i32>();
    }
    Ok(())
}

fn draw_panel(area: &Area<'_>, panel: &Panel, values: Range<f64>) -> Result<()> {
    let xs: Vec<_> = panel.ticks.iter().map(|tick| tick.log10()).collect();
    let x_room = (xs[xs.len() - 1] - xs[0]) * 0.08;
    let (left, right) = (xs[0] - x_room, xs[xs.len() - 1] + x_room);
    let mut ys = panel.spacing.ticks(values);
    let (low, high) = (ys[0], ys[ys.len() - 1]);
    let has_stops = panel.lines.iter().any(|line| !line.stops.is_empty());
    let lane = if has_stops { (high - low) * STOP_LANE_SHARE } else { 0.0 };
    let stop_y = low - lane * 2.0 / 3.0;
    ys.extend(has_stops.then_some(stop_y));
    let mut chart = ChartBuilder::on(area)
        .caption(panel.title, (FONT, 19))
        .margin(12)
        .x_label_area_size(44)
        .y_label_area_size(66)
        .build_cartesian_2d(
            Axis { places: left..right, ticks: xs },
            Axis { places: low - lane..high, ticks: ys },
        )?;
    chart
        .configure_mesh()
        .x_desc(panel.across)
        .y_desc(panel.unit)
        .x_label_formatter(&|&x| Spacing::Logarithmic.label(x))
        .y_label_formatter(&|&y| if y < low { "limit".into() } else { panel.spacing.label(y) })
        .label_style((FONT, 16))
        .bold_line_style(GRID_COLOR)
        .light_line_style(TRANSPARENT)
        .draw()?;
    if has_stops {
        let corners = [(left, low - lane / 3.0), (right, low - lane)];
        chart.plotting_area().draw(&Rectangle::new(corners, LANE_COLOR.filled()))?;
    }
    // Backwards, so that Trunkline lies on top.
    for (number, line) in panel.lines.iter().enumerate().rev() {
        let (color, points) =
            (color(line.series), line.points.iter().map(|(x, y)| (x.log10(), panel.spacing.place(*y))));
        if *line.series == RAW_DISK {
            chart.draw_series(DashedLineSeries::new(points, 8, 5, color.stroke_width(2)))?;
        } else {
            chart.draw_series(LineSeries::new(points, color.filled().stroke_width(2)).point_size(4))?;
        }
        chart.draw_series(line.stops.iter().map(|x| {
            let count = |lines: &[Line]| lines.iter().filter(|other| other.stops.contains(x)).count() as i32;
            let shift = 14 * count(&panel.lines[..number]) - 7 * (count(&panel.lines) - 1);
            EmptyElement::at((x.log10(), stop_y)) + Cross::new((shift, 0), 4, color.stroke_width(2))
        }))?;
    }
    Ok(())
}
