// 3Dmol.js's viewer, made to draw at most once in an animation frame.

/**
 * Returns a viewer in `element`, or throws if there is no WebGL.
 *
 * 3Dmol.js draws a whole frame after each call that moves the camera or removes a label, and
 * rebuilds its shaders after each resize notification. Without a GPU that takes seconds. The
 * overridden methods, `show` and `updateSize`, are internal to 3Dmol.js: check them on an upgrade.
 */
function createViewer(element, config) {
  class BatchingViewer extends $3Dmol.GLViewer {
    #frameRequest = null;
    #renderedSize = this.#getSize();

    show() {
      this.#frameRequest ??= requestAnimationFrame(() => this.drawFrame());
    }

    updateSize() {
      const size = this.#getSize();
      if (size !== this.#renderedSize) super.updateSize();
      this.#renderedSize = size;
    }

    /** Draws the scene now. */
    drawFrame() {
      cancelAnimationFrame(this.#frameRequest);
      this.#frameRequest = null;
      super.show();
    }

    #getSize() {
      return [element.offsetWidth, element.offsetHeight, devicePixelRatio].join();
    }
  }
  return new BatchingViewer(element, config);
}
