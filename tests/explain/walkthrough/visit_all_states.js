// Visits every step in both notations, and selects each kind of item.
() => {
    let text = "";
    const layoutFaults = new Set();
    const inspect = () => {
        text += document.querySelector("main").textContent;
        const report = (fault) => layoutFaults.add(`${fault} at ${JSON.stringify(state)}`);
        if (document.documentElement.scrollWidth > innerWidth) report("the page overflows");
        for (const box of document.querySelectorAll("header, nav, section, .equations, .rules, #drawing")) {
            if (box.scrollWidth > box.clientWidth + 1) report(`${box.id || box.className} overflows`);
        }
        const frame = document.querySelector("svg").getBoundingClientRect();
        for (const label of document.querySelectorAll("svg text")) {
            const { left, right, bottom } = label.getBoundingClientRect();
            const isClipped = left < frame.left - 1 || right > frame.right + 1 || bottom > frame.bottom + 1;
            if (isClipped) report(`${label.textContent} is clipped`);
        }
        scrollTo(0, 0);
        const stepText = document.querySelector("#step > p").getBoundingClientRect();
        if (stepText.bottom > innerHeight) report("the step's text is below the first screen");
    };
    for (const notation of ["batch", "theta"]) {
        updateState({ notation, selection: null });
        for (const step of listSteps().filter((step) => !step.example)) updateState(step), inspect();
        for (const layer of new Set([1, LAST_LAYER])) {
            for (const source of [undefined, 1]) selectItem({ layer, unit: 0, source }), inspect();
        }
        selectItem({ layer: 0, unit: 0 }), inspect();
    }
    return [text, [...layoutFaults]];
}
