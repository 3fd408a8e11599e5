#include "lib/nn/text/syntax.hpp"

#include <algorithm>
#include <cmath>
#include <locale>
#include <optional>
#include <sstream>
#include <utility>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit::text {
namespace {

/// What a word takes in its brackets.
struct Usage {
  size_t fewest = 0;
  size_t most = 0;
  std::string_view described = "no numbers";
};

Usage usage_of(Word word) {
  switch (word) {
    case Word::dense: return {1, 1, "a width, as in dense(64)"};
    case Word::conv: return {2, 3, "channels, a kernel's size and perhaps a stride, as in conv(16,3) or conv(16,3,2)"};
    case Word::maxpool: return {1, 1, "a window's size, as in maxpool(2)"};
    case Word::avgpool: return {1, 1, "a window's size, as in avgpool(2)"};
    case Word::embed: return {2, 2, "the number of tokens and a width, as in embed(100,16)"};
    case Word::lstm: return {1, 1, "a width, as in lstm(32)"};
    case Word::gru: return {1, 1, "a width, as in gru(32)"};
    case Word::transformer: return {2, 2, "heads and the width of its feed-forward part, as in transformer(4,64)"};
    case Word::dropout: return {1, 1, "a rate, as in dropout(0.1)"};
    default: return {};
  }
}

/// What other libraries call the same layers, where that is too far from our word for `suggest`.
constexpr std::pair<std::string_view, Word> kOtherNames[]{
    {"linear", Word::dense},          {"fc", Word::dense},      {"convolution", Word::conv}, {"pool", Word::maxpool},
    {"embedding", Word::embed},       {"rnn", Word::gru},       {"bn", Word::batchnorm},     {"norm", Word::layernorm},
    {"attention", Word::transformer}, {"skip", Word::residual}, {"permute", Word::transpose}};

std::string advice_for(const std::string& unknown) {
  for (const auto& [other, word] : kOtherNames) {
    if (unknown == other) return fmt::format(" Did you mean '{}'?", name_of(word));
  }
  std::vector<std::string_view> all(names_of(Word{}).begin(), names_of(Word{}).end());
  all.insert(all.end(), names_of(Activation{}).begin(), names_of(Activation{}).end());
  const std::string nearest = suggest(unknown, all);
  return nearest.empty() ? fmt::format(" Choose {}.", list_choices(all)) : nearest;
}

template <class Enum>
std::optional<Enum> named(std::string_view name) {
  const Names names = names_of(Enum{});
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

std::string word_of(const Layer& layer) {
  return layer.word == Word::activation ? name_of(layer.activation) : name_of(layer.word);
}

/// In the same way under any locale.
std::optional<double> as_number(std::string_view token) {
  std::istringstream stream{std::string(token)};
  stream.imbue(std::locale::classic());
  double number = 0;
  return stream >> number && stream.eof() ? std::optional(number) : std::nullopt;
}

/// Bytes beyond ASCII become question marks, so that the carets below a line keep their places.
std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(
      shown, [](char letter) { return letter >= '\t' && letter <= '\r'; }, ' ');
  std::ranges::replace_if(
      shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return shown;
}

/// Recursive descent. A token is a bracket, or else a run of anything but brackets, commas and spaces.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(printable(text)) { advance(); }

  Layers network() {
    Layers all = layers(0);
    if (!token_.empty()) mistake(token_, "this bracket closes nothing.");
    if (all.empty()) refuse("⟦network⟧ has no layers. List some, as in \"dense(64) relu\".");
    return all;
  }

 private:
  /// Returns the token that it leaves. At the end, tokens are empty.
  std::string_view advance() {
    const std::string_view text = text_;
    const size_t start = std::min(text.find_first_not_of(" ,", end_), text.size());
    end_ = std::min(std::max(text.find_first_of(" ,()", start), start + 1), text.size());
    return std::exchange(token_, text.substr(start, end_ - start));
  }

  [[noreturn]] void mistake(std::string_view where, const std::string& what) const {
    constexpr size_t kContext = 50;
    const auto at = static_cast<size_t>(where.data() - text_.data());
    const size_t from = at - std::min(at, kContext);
    const std::string before = (from > 0 ? "..." : "") + text_.substr(from, at - from);
    refuse("⟦network⟧ has a mistake at character {}: {}\n  {}{}{}\n  {}{}", at + 1, what, before,
           text_.substr(at, kContext), at + kContext < text_.size() ? "..." : "", std::string(before.size(), ' '),
           std::string(std::clamp<size_t>(where.size(), 1, kContext), '^'));
  }

  Layers layers(int depth) {
    Layers all;
    while (!token_.empty() && token_ != ")") all.push_back(layer(depth));
    return all;
  }

  Layer layer(int depth) {
    const std::string_view word = advance();
    Layer made = without_arguments(word);
    if (++count_ > kMaxLayers) mistake(word, fmt::format("a network may have {} layers at most.", kMaxLayers));
    if (made.word == Word::embed && count_ > 1) mistake(word, "embed reads token ids, so it must be the first layer.");
    if (made.word == Word::transpose && count_ > 1)
      mistake(word, "transpose is for the input, so it must come first. Later layers find the channels by themselves.");
    if (made.word == Word::residual) {
      made.inner = branch(word, depth + 1);
    } else {
      read_numbers(word, made);
    }
    return made;
  }

  Layer without_arguments(std::string_view word) const {
    if (word == "(" || as_number(word)) mistake(word, "a layer's name belongs here, as in dense(64).");
    constexpr size_t kLongestShown = 40;
    std::string name(word.substr(0, kLongestShown));
    for (char& letter : name) letter = letter == '_' ? '-' : std::tolower(letter, std::locale::classic());
    if (const auto known = named<Word>(name)) return {*known};
    if (const auto known = named<Activation>(name)) return {.word = Word::activation, .activation = *known};
    mistake(word, fmt::format("there is no layer '{}'.{}", word.substr(0, kLongestShown), advice_for(name)));
  }

  Layers branch(std::string_view word, int depth) {
    if (depth > kMaxNesting) mistake(word, fmt::format("residuals may lie {} deep at most.", kMaxNesting));
    Layers inner;
    if (token_ == "(") {
      const std::string_view opening = advance();
      inner = layers(depth);
      close(opening);
    }
    if (inner.empty()) mistake(word, "residual takes layers, as in residual(dense(64) relu).");
    return inner;
  }

  void close(std::string_view opening) {
    if (advance() != ")") mistake(opening, "this bracket is never closed.");
  }

  void read_numbers(std::string_view word, Layer& layer) {
    const Usage usage = usage_of(layer.word);
    const std::string takes = fmt::format("{} takes {}.", word_of(layer), usage.described);
    size_t count = 0;
    if (token_ == "(") {
      const std::string_view opening = advance();
      for (; !token_.empty() && token_ != ")"; ++count) {
        const std::string_view token = advance();
        const std::optional<double> number = as_number(token);
        if (!number && count > 0 && count >= usage.fewest) mistake(token, "a closing bracket is missing before this.");
        if (!number || count == usage.most) mistake(token, takes);
        layer.word == Word::dropout ? set_rate(token, *number, layer) : add_size(token, *number, layer);
      }
      close(opening);
    }
    if (count < usage.fewest) mistake(word, takes);
  }

  void set_rate(std::string_view token, double rate, Layer& layer) const {
    if (rate < 0 || rate >= 1 || static_cast<float>(rate) == 1)
      mistake(token, "a rate of dropout is from 0 to below 1.");
    layer.rate = std::abs(rate);
  }

  void add_size(std::string_view token, double size, Layer& layer) const {
    if (size < 1 || size > kMaxNumber || size != std::floor(size))
      mistake(token, fmt::format("this must be a whole number from 1 to {}.", kMaxNumber));
    layer.sizes.push_back(static_cast<int64_t>(size));
  }

  std::string text_;
  std::string_view token_;
  size_t end_ = 0;  ///< of the token
  int count_ = 0;
};

}  // namespace

Layers parse(std::string_view text) {
  if (text.size() > kMaxLength) refuse("⟦network⟧ may have {} characters at most, not {}.", kMaxLength, text.size());
  return Parser(text).network();
}

std::string to_text(const Layer& layer) {
  if (layer.word == Word::residual) return fmt::format("residual({})", to_text(layer.inner));
  if (layer.word == Word::dropout) return fmt::format("dropout({})", layer.rate);
  std::span<const int64_t> sizes = layer.sizes;
  if (layer.word == Word::conv && sizes.size() == 3 && sizes.back() == 1) sizes = sizes.first(2);
  return sizes.empty() ? word_of(layer) : fmt::format("{}({})", word_of(layer), fmt::join(sizes, ","));
}

std::string to_text(const Layers& layers) {
  const auto texts = collect<std::string>(layers, [](const Layer& layer) { return to_text(layer); });
  return fmt::format("{}", fmt::join(texts, " "));
}

}  // namespace manyfit::text
