// Any kind of data, as Python holds it.
#pragma once

#include <nearhop/jobs/data.h>

namespace nearhop::python {

/// A bare variant would be converted member by member.
struct AnyData {
  Data data;
};

}  // namespace nearhop::python
