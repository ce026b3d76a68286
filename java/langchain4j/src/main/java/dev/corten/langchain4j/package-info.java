/** Corten's chat, embedding and scoring models for LangChain4j. */
package dev.corten.langchain4j;
