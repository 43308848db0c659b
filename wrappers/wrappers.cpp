// Turns each row of calls.def into exported functions.
#include <boost/preprocessor/punctuation/comma_if.hpp>
#include <boost/preprocessor/seq/for_each_i.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

#include "callers.h"
#include "decoys.h"
#include "runtime/handlers.h"

using namespace pmpiaccel::runtime;
using pmpiaccel::Collective;
using pmpiaccel::exec::after_this_library;
using enum Flow;
using enum Mode;

namespace {

template <class... Parameters>
std::tuple<Parameters...> parameters_of(int (*)(Parameters...));

template <auto* Function, std::size_t Index>
using Parameter = std::tuple_element_t<Index, decltype(parameters_of(Function))>;

template <std::size_t Size>
struct Name {
  consteval Name(const char (&name)[Size]) { std::ranges::copy(name, text); }
  char text[Size]{};
};

// The MPI's own function, and its name in the report. A handler's counts have the width that it
// has.
template <auto* Function, Name Reported>
struct Next {
  static constexpr const char* name = Reported.text;
  static constexpr bool by_shortcut = false;

  template <class... Arguments>
  int operator()(Arguments... arguments) const {
    return Function(arguments...);  // NOLINT(bugprone-narrowing-conversions)
  }

  static int serve(const Description& call, pmpiaccel::exec::Forward forward) {
    return pmpiaccel::runtime::serve(call, forward);
  }
};

template <auto* Function>
struct NextByShortcut : Next<Function, ""> {
  static constexpr bool by_shortcut = true;
  static std::optional<int> serve(const Description& call, auto forward) {
    return serve_by_shortcut(call, forward);
  }
};

consteval bool makes_a_request(std::string_view parameters) {
  return parameters.ends_with("request");
}

// Such a call can't show that a message has arrived, so it need not look at every freed receive.
template <bool MadeARequest>
int returning(int code) {
  return MadeARequest ? code : after_freed_receives(code);
}

bool passes_through() { return passing_through.load(std::memory_order_relaxed); }

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PARAMETER(r, name, i, parameter) BOOST_PP_COMMA_IF(i) Parameter<&PMPI_##name, i> parameter
#define PARAMETERS(name, ...) \
  __VA_OPT__(BOOST_PP_SEQ_FOR_EACH_I(PARAMETER, name, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)))
#define EXPORT extern "C" __attribute__((visibility("default")))

#define FIND_NEXT(name) static const auto next = after_this_library(&PMPI_##name, "PMPI_" #name)

#ifdef OPEN_MPI
// Open MPI's Fortran bindings translate the arguments and call the PMPI_ name. So do this library,
// other tools and the MPI itself, and they mean the MPI's own function. The volatile keeps this
// frame, or a chain of tail calls would come back here with the bindings' return address.
#define FORTRAN_ENTRY(name, ...)                                                                   \
  extern "C" [[gnu::alias("MPI_" #name)]] int own_##name(PARAMETERS(name, __VA_ARGS__));           \
  EXPORT [[gnu::noinline]] int PMPI_##name(PARAMETERS(name, __VA_ARGS__)) {                        \
    FIND_NEXT(name);                                                                               \
    if (!pmpiaccel::is_in_fortran_bindings(__builtin_return_address(0))) return next(__VA_ARGS__); \
    const volatile int code = own_##name(__VA_ARGS__);                                             \
    if (code == MPI_SUCCESS) pmpiaccel::give_decoy(__VA_ARGS__);                                   \
    return code;                                                                                   \
  }

EXPORT MPI_Fint PMPI_Request_c2f(MPI_Request request) {
  FIND_NEXT(Request_c2f);
  return next(pmpiaccel::real_request(request));
}
#else
#define FORTRAN_ENTRY(name, ...)
#endif

#define WRAP_AS(name, reported, handler, ...)                          \
  EXPORT int MPI_##name(PARAMETERS(name, __VA_ARGS__)) {               \
    if (passes_through()) return PMPI_##name(__VA_ARGS__);             \
    return returning<makes_a_request(#__VA_ARGS__)>(                   \
        handler(Next<&PMPI_##name, "MPI_" #reported>(), __VA_ARGS__)); \
  }                                                                    \
  FORTRAN_ENTRY(name, __VA_ARGS__)

// With a sanitizer's checks, all that inlining would take many minutes to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FLATTENED
#else
#define FLATTENED [[gnu::flatten]]
#endif

// The handler is called twice, so that the shortcut's Description never has to exist in memory.
#define SERVE_AS(name, reported, handler, ...)                                                 \
  namespace {                                                                                  \
  [[gnu::noinline]] int serve_##name(PARAMETERS(name, __VA_ARGS__)) {                          \
    return returning<makes_a_request(#__VA_ARGS__)>(                                           \
        handler(Next<&PMPI_##name, "MPI_" #reported>(), __VA_ARGS__));                         \
  }                                                                                            \
  }                                                                                            \
  EXPORT FLATTENED int MPI_##name(PARAMETERS(name, __VA_ARGS__)) {                             \
    if (passes_through()) return PMPI_##name(__VA_ARGS__);                                     \
    const std::optional<int> code = handler(NextByShortcut<&PMPI_##name>(), __VA_ARGS__);      \
    return code ? returning<makes_a_request(#__VA_ARGS__)>(*code) : serve_##name(__VA_ARGS__); \
  }                                                                                            \
  FORTRAN_ENTRY(name, __VA_ARGS__)

#if PMPIACCEL_LARGE_COUNTS
#define BOTH_WIDTHS(define, name, ...) \
  define(name, name, __VA_ARGS__) define(name##_c, name, __VA_ARGS__)
#else
#define BOTH_WIDTHS(define, name, ...) define(name, name, __VA_ARGS__)
#endif
#define WRAP(name, ...) WRAP_AS(name, name, __VA_ARGS__)
#define LARGE(...) BOTH_WIDTHS(WRAP_AS, __VA_ARGS__)
#define SERVED(...) BOTH_WIDTHS(SERVE_AS, __VA_ARGS__)

#define COLLECTIVE(name, nonblocking, ...)        \
  SERVED(name, __VA_ARGS__, comm)                 \
  SERVED(nonblocking, __VA_ARGS__, comm, request) \
  LARGE(name##_init, __VA_ARGS__, comm, info, request)

#define WRAP_UNLESS(passes, name, handler, ...)                          \
  EXPORT int PMPI_##name(PARAMETERS(name, __VA_ARGS__)) {                \
    FIND_NEXT(name);                                                     \
    if (passes) return next(__VA_ARGS__);                                \
    return pmpiaccel::runtime::handler(next __VA_OPT__(, ) __VA_ARGS__); \
  }                                                                      \
  EXPORT int MPI_##name(PARAMETERS(name, __VA_ARGS__)) __attribute__((alias("PMPI_" #name)));

#define WRAP_BOTH(...) WRAP_UNLESS(passes_through(), __VA_ARGS__)
#define WRAP_ALWAYS(...) WRAP_UNLESS(false, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

#include "calls.def"
