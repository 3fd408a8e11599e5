#include "lib/nn/text/network_text.hpp"

#include <algorithm>
#include <optional>

#include "lib/nn/text/builder.hpp"

namespace manyfit {
namespace {

using text::Word;

/// In the order of the text.
void list_words(const text::Layers& layers, std::vector<Word>& words) {
  for (const text::Layer& layer : layers) {
    words.push_back(layer.word);
    list_words(layer.inner, words);
  }
}

std::vector<Word> words_of(const text::Layers& layers) {
  std::vector<Word> words;
  list_words(layers, words);
  return words;
}

/// The first layer that is made for one of the layouts decides. Pooling serves both, and alone it is for images.
std::optional<bool> wants_channels_first(const text::Layers& layers) {
  std::optional<bool> wish;
  for (const Word word : words_of(layers)) {
    switch (word) {
      case Word::conv: return true;
      case Word::embed:
      case Word::lstm:
      case Word::gru:
      case Word::transformer:
      case Word::last: return false;
      case Word::maxpool:
      case Word::avgpool: wish = true; break;
      default: break;
    }
  }
  return wish;
}

}  // namespace

NetworkText::NetworkText(std::string_view text) : layers_(text::parse(text)) {}

std::string NetworkText::canonical() const { return to_text(layers_); }

int64_t NetworkText::tokens() const { return layers_.front().word == Word::embed ? layers_.front().sizes.front() : 0; }

bool NetworkText::has_channels_first() const {
  return wants_channels_first(layers_).value_or(false) != begins_with_transpose();
}

bool NetworkText::follows_positions() const { return wants_channels_first(layers_).has_value(); }

bool NetworkText::begins_with_transpose() const { return layers_.front().word == Word::transpose; }

bool NetworkText::has_batch_norm() const { return std::ranges::count(words_of(layers_), Word::batchnorm) > 0; }

NetworkText::Built NetworkText::build(const graph::Shape& row_shape, int outputs) const {
  return text::build(layers_, row_shape, has_channels_first(), outputs);
}

}  // namespace manyfit
