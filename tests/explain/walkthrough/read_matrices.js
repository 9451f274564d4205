// For each matrix: its name, the text of its cells, its power of ten and its shape.
() => [...document.querySelectorAll("#step .matrix:not(.scalar)")].map((figure) => [
    figure.querySelector("figcaption").textContent.replaceAll("\u00a0", " "),
    [...figure.querySelectorAll("tr")]
        .map((row) => [...row.querySelectorAll("td:not(.dots)")].map((cell) => cell.textContent))
        .filter((row) => row.length),
    figure.querySelector(".body > math msup > :last-child")?.textContent ?? "0",
    figure.querySelector(".shape").textContent])
