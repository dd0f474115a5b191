//! A bar chart in SVG, with a scale of its own for each panel.

use std::fmt::Write;
use std::path::PathBuf;

use crate::figures::kept;

const LINE: usize = 24;
const BARS_START: f64 = 150.0;
const LONGEST_BAR: f64 = 420.0;

/// Its title, and each bar's name and length. The first bar is raymesh's.
pub type Panel = (String, Vec<(&'static str, f64)>);

pub fn save(title: &str, panels: &[Panel]) -> PathBuf {
    let mut body = format!(r#"<text x="12" y="{LINE}" font-weight="bold">{title}</text>"#);
    let mut y = LINE;
    for (title, bars) in panels {
        y += LINE * 3 / 2;
        write!(
            body,
            "\n<text x=\"12\" y=\"{y}\" font-style=\"italic\">{title}</text>"
        )
        .unwrap();
        let longest = bars.iter().map(|&(_, value)| value).fold(0.0, f64::max);
        for (index, (name, value)) in bars.iter().enumerate() {
            y += LINE;
            let (width, top) = (LONGEST_BAR * value / longest, y - 14);
            let (colour, end) = (
                if index == 0 { "#0b6bcb" } else { "#9aa4ae" },
                BARS_START + width + 6.0,
            );
            write!(
                body,
                r#"
<text x="12" y="{y}">{name}</text><rect x="{BARS_START}" y="{top}" width="{width:.1}" height="18" fill="{colour}"/><text x="{end:.1}" y="{y}">{value:.0}</text>"#
            )
            .unwrap();
        }
    }
    let height = y + LINE;
    let svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="white"/>
{body}
</svg>
"#
    );
    let path = kept("performance.svg");
    std::fs::write(&path, svg).unwrap();
    path
}
