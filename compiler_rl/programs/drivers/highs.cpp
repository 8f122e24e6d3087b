// Solves a small linear program by each method, and then the same with integer
// variables.
#include <cstdio>

#include "Highs.h"

#include "opaque.h"

// Maximises profit under a few capacities, with pseudo-random coefficients.
static HighsLp production_plan(int rows, int columns) {
  unsigned state = OPAQUE(1);
  auto next = [&state] {
    return 5 + ((state = state * 1103515245 + 12345) >> 16) % 40;
  };
  HighsLp lp;
  lp.num_row_ = rows;
  lp.num_col_ = columns;
  lp.sense_ = ObjSense::kMaximize;
  lp.row_lower_.assign(rows, -kHighsInf);
  for (int row = 0; row < rows; ++row)
    lp.row_upper_.push_back(200 + next());
  lp.col_lower_.assign(columns, 0);
  lp.col_upper_.assign(columns, 3);
  for (int column = 0; column < columns; ++column) {
    lp.col_cost_.push_back(next());
    for (int row = 0; row < rows; ++row) {
      if ((row + column) % 3) {
        lp.a_matrix_.index_.push_back(row);
        lp.a_matrix_.value_.push_back(next());
      }
    }
    lp.a_matrix_.start_.push_back(lp.a_matrix_.index_.size());
  }
  return lp;
}

static bool solve(const HighsLp &lp, const char *solver) {
  Highs highs;
  highs.setOptionValue("output_flag", OPAQUE(false));
  highs.setOptionValue("threads", OPAQUE(1));
  highs.setOptionValue("solver", OPAQUE(solver));
  highs.passModel(*OPAQUE(&lp));
  highs.run();
  std::printf("%s: %s %.4f at", solver,
              highs.modelStatusToString(highs.getModelStatus()).c_str(),
              highs.getInfo().objective_function_value);
  for (double value : highs.getSolution().col_value)
    std::printf(" %d", int(100 * value + 0.5));
  std::printf("\n");
  return highs.getModelStatus() == HighsModelStatus::kOptimal;
}

int main() {
  HighsLp lp = production_plan(OPAQUE(8), OPAQUE(24));
  bool solved = solve(lp, "simplex") && solve(lp, "ipm");
  lp.integrality_.assign(lp.num_col_, HighsVarType::kInteger);
  return !(solved && solve(lp, "choose"));
}
