package dev.corten.spring;

import ai.djl.MalformedModelException;

import dev.corten.models.Assistant;
import dev.corten.models.Embedder;
import dev.corten.models.Generator;
import dev.corten.models.Reranker;

import io.micrometer.observation.ObservationRegistry;

import org.springframework.ai.chat.client.AdvisorParams;
import org.springframework.ai.chat.client.ChatClientBuilderCustomizer;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.chat.observation.ChatModelObservationConvention;
import org.springframework.ai.embedding.EmbeddingModel;
import org.springframework.ai.embedding.observation.EmbeddingModelObservationConvention;
import org.springframework.ai.model.SpringAIModelProperties;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Fallback;
import org.springframework.context.annotation.Lazy;

import tools.jackson.databind.json.JsonMapper;

import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** Makes a bean of each model that the properties name. The context closes them. */
@AutoConfiguration
@EnableConfigurationProperties(CortenProperties.class)
public final class CortenAutoConfiguration {

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnProperty(CortenProperties.PREFIX + ".chat.model")
    @ConditionalOnProperty(
            name = SpringAIModelProperties.CHAT_MODEL,
            havingValue = Provider.NAME,
            matchIfMissing = true)
    static class Chat {

        @Bean
        @ConditionalOnMissingBean
        CortenChatModel cortenChatModel(
                CortenProperties properties,
                ObjectProvider<ObservationRegistry> registry,
                ObjectProvider<ChatModelObservationConvention> convention)
                throws IOException, MalformedModelException {
            CortenProperties.Chat chat = properties.chat();
            Map<String, Object> variables = new HashMap<>();
            chat.variables().forEach((name, text) -> variables.put(name, typed(text)));
            Generator generator =
                    ModelSource.of(chat.model(), chat.file(), chat.precision()).generator();
            Assistant assistant = new Assistant(generator, chat.slots(), variables);
            try {
                CortenChatModel model =
                        new CortenChatModel(assistant, chat.options(), observations(registry));
                convention.ifAvailable(model::setObservationConvention);
                return model;
            } catch (RuntimeException e) {
                assistant.close();
                throw e;
            }
        }

        /** A property is text, and in a template "false" is true. */
        private static Object typed(String text) {
            return text.matches("true|false|-?(0|[1-9]\\d*)(\\.\\d+)?")
                    ? JsonMapper.shared().readValue(text, Object.class)
                    : text;
        }

        /**
         * Holds the reply of {@code entity} to its schema, which a small model seldom follows
         * unaided.
         */
        @Bean
        ChatClientBuilderCustomizer cortenStructuredOutput(ObjectProvider<ChatModel> model) {
            return builder -> {
                if (model.getIfUnique() instanceof CortenChatModel) {
                    builder.defaultAdvisors(AdvisorParams.ENABLE_NATIVE_STRUCTURED_OUTPUT);
                }
            };
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnProperty(
            name = SpringAIModelProperties.EMBEDDING_MODEL,
            havingValue = Provider.NAME,
            matchIfMissing = true)
    static class Embedding {

        @Bean
        @ConditionalOnMissingBean
        @ConditionalOnProperty(CortenProperties.PREFIX + ".embedding.model")
        CortenEmbeddingModel cortenEmbeddingModel(
                CortenProperties properties,
                ObjectProvider<ObservationRegistry> registry,
                ObjectProvider<EmbeddingModelObservationConvention> convention)
                throws IOException, MalformedModelException {
            CortenProperties.Embedding embedding = properties.embedding();
            Embedder embedder =
                    ModelSource.of(embedding.model(), embedding.file(), embedding.precision())
                            .embedder();
            CortenEmbeddingModel model =
                    new CortenEmbeddingModel(embedding.model(), embedder, observations(registry));
            convention.ifAvailable(model::setObservationConvention);
            return model;
        }

        /**
         * Nobody asked for this model, so it is fetched only if a bean needs one and has no other.
         */
        @Bean
        @Lazy
        @Fallback
        @ConditionalOnMissingBean(EmbeddingModel.class)
        CortenEmbeddingModel cortenDefaultEmbeddingModel(
                CortenProperties properties,
                ObjectProvider<ObservationRegistry> registry,
                ObjectProvider<EmbeddingModelObservationConvention> convention)
                throws IOException, MalformedModelException {
            return cortenEmbeddingModel(properties, registry, convention);
        }
    }

    @Bean
    @ConditionalOnMissingBean
    @ConditionalOnProperty(CortenProperties.PREFIX + ".reranker.model")
    CortenReranker cortenReranker(CortenProperties properties)
            throws IOException, MalformedModelException {
        CortenProperties.Reranker own = properties.reranker();
        Reranker reranker = ModelSource.of(own.model(), null, own.precision()).reranker();
        return new CortenReranker(
                reranker, Objects.requireNonNullElse(own.topN(), Integer.MAX_VALUE));
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = "io.micrometer.core.instrument.MeterRegistry")
    static class Metrics {

        @Bean
        @ConditionalOnMissingBean
        CortenMetrics cortenMetrics() {
            return new CortenMetrics();
        }
    }

    private static ObservationRegistry observations(ObjectProvider<ObservationRegistry> registry) {
        return registry.getIfUnique(() -> ObservationRegistry.NOOP);
    }
}
