// A whole small fit for each window of rows.
#pragma once

#include "drivers/passes.hpp"
#include "kernels/windows_contract.hpp"

namespace steepest {

// Group g has the rows from bounds[g] to bounds[g + 1], and each is the last of a window.
struct Windows {
  const Index* bounds;
  Index groups;
  Index reach;            // the most rows in a window
  double half_life;       // 0 for none. With one, a window may reach a little further.
  const Index* places;    // each row's index in `WindowFits`; null: its own
  std::uint8_t* pending;  // per row: whether its fit is wanted. Cleared if it is beyond doubt.
};

// X and Y together have at most `most_window_columns`. The weights may be null.
void fit_windows(Context&, const View& X, const View& Y, const double* weights, const Windows&,
                 const WindowSystem&, const WindowFits&);

// The same limit holds, though no moment is of Y. The windows must have a half-life.
void whiten_windows(Context&, const View& X, const View& Y, const double* weights, const Windows&,
                    const WindowMoments&);

}  // namespace steepest
